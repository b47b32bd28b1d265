"""Exact decision trees at the speed of histograms, on Numba kernels.

`grower.Grower` trains, and `predict.predictor.Predictor` predicts. To follow a tree from start to
finish, read `data.binning`, `workspace`, `tree.growth` and `split.splitter`.
"""

NONE = -1  # in place of an index
TIE = 1e-12  # costs within this relative distance are equal
FLOOR = 2.0**-52  # as in scikit-learn, no weight falls below this unless it began at 0
