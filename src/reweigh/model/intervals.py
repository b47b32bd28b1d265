"""What a regressor keeps of its misses on held-out rows, to give prediction intervals."""

import numpy as np
from msgspec import Struct

from reweigh.model.forest import ForestLists


class Intervals(Struct, frozen=True, forbid_unknown_fields=True):
    """A row's miss is its spread times a number from one distribution that all rows share.

    Attributes
    ----------
    quantiles : list of float
        Of that distribution, at even steps from 0 to 1.
    trees : ForestLists or None
        They add up to the log of the spread. Without them, it is 1.
    never_negative : bool
        Whether that held of the target.
    """

    quantiles: list[float]
    trees: ForestLists | None
    never_negative: bool

    def around(self, predicted: np.ndarray, spread: np.ndarray, coverage: float) -> np.ndarray:
        """Give each row's low and high end, beyond which equal shares of the targets lie."""
        levels = np.linspace(-1, 1, len(self.quantiles))
        ends = predicted + spread * np.interp([-coverage, coverage], levels, self.quantiles)
        return ends.clip(0) if self.never_negative else ends
