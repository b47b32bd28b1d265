import numpy as np
import pytest
from scipy import sparse

from reweigh.engine.data.matrix import InputMatrix


@pytest.mark.parametrize(
    "X",
    [np.eye(2, dtype=int), np.eye(2, dtype=">f8"), sparse.csr_array(np.eye(2, dtype=bool))],
    ids=["integers", "big-endian", "sparse booleans"],
)
def test_numbers_that_kernels_cannot_read_are_refused(X):
    with pytest.raises(TypeError, match="float32 or float64"):
        InputMatrix.of(X)
