"""The time that a tuned fit may take, and the time that it still needs."""

import math

from reweigh.runtime.jit import working_time
from reweigh.training.progress import Monitor

AFTER_ROUNDS = 0.35  # the time that the rest of a fit takes, as a share of its rounds'
_LEAST_GRACE = 1.0  # seconds


class Budget:
    """A deadline, and how the fit stands. A progress bar may read it, and Ctrl-C may hurry it."""

    stage, is_hurried, done = "Searching", False, 0
    loss: float | None = None  # the least `test_loss` so far
    monitor: Monitor | None = None

    def __init__(self, seconds: float | None = None) -> None:
        self._start = working_time()
        self.seconds = math.inf if seconds is None else seconds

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

    def report(self, done: int, seconds_left: float) -> None:
        """Tell the monitor the rounds so far, and a total that is in proportion to the time."""
        self.done, seconds_left = done, max(0.0, min(seconds_left, self.left))
        if self.monitor:
            self.monitor(done, done + math.ceil(done * seconds_left / max(self.spent, 1e-6)))

    def final_monitor(self) -> Monitor | None:
        """Give a monitor for a final fit, which counts on from the rounds so far."""
        before, times, self.stage = self.done, dict[int, float](), "Fitting the best"

        def count_on(done: int, total: int) -> None:
            first = times.setdefault(1, self.spent)  # which includes the start
            if done > total // 50 + 1:  # and the pace is known
                per_round = (self.spent - first) / (done - 1)
                self.report(before + done, per_round * (total * (1 + AFTER_ROUNDS / 2) - done))

        return self.monitor and count_on
