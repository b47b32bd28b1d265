import gc
import signal

import numpy as np
import pytest

# A job that a shell runs in the background starts out deaf to Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """Keep the garbage collector from walking all the modules and tests again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _seed_numpy():
    """A fit without a random_state draws from NumPy's own generator, whatever ran before it."""
    np.random.seed(0)
