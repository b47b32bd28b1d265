"""The time that a tuned fit may take."""

import math

from reweigh.runtime.jit import working_time

_LEAST_GRACE = 1.0  # seconds


class Budget:
    """A deadline, and how the fit stands. A progress bar may read it, and Ctrl-C may hurry it.

    Attributes
    ----------
    stage : str
    loss : float or None
        The least `test_loss` so far.
    is_hurried : bool
    """

    def __init__(self, seconds: float | None = None) -> None:
        self._start = working_time()
        self.seconds = math.inf if seconds is None else seconds
        self.stage, self.is_hurried = "Fitting", False
        self.loss: float | None = None

    def __deepcopy__(self, memo: object) -> "Budget":
        return self  # scikit-learn copies parameters

    @property
    def spent(self) -> float:
        """The seconds since the start."""
        return working_time() - self._start

    @property
    def left(self) -> float:
        """The seconds until the deadline."""
        return self.seconds - self.spent

    def hurry(self) -> None:
        """Leave only half as much time again as has been spent."""
        grace = max(self.spent / 2, _LEAST_GRACE)
        self.seconds, self.is_hurried = min(self.seconds, self.spent + grace), True
