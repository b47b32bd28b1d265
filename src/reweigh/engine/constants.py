"""Numbers that growth, prediction and the boosting rules must agree on."""

NONE = -1  # in place of an index
TIE = 1e-12  # costs within this relative distance are equal
FLOOR = 2.0**-52  # as in scikit-learn, no weight falls below this unless it began at 0
