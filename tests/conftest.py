import signal

import numpy as np
import pytest

# A job that a shell runs in the background starts out deaf to Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _seed_numpy():
    """A fit without a random_state draws from NumPy's own generator, whatever ran before it."""
    np.random.seed(0)
