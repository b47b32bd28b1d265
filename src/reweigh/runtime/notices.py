"""Why a user waits for the compiler longer than usual. A process logs each reason once."""

import logging

_logged: set[str] = set()


def compiler_failed(error: Exception) -> None:
    """Say that stock Numba takes over."""
    _log_once("reweigh's compiler failed, so it uses stock Numba, which takes longer: %r", error)


def cannot_cache() -> None:
    """Say that compiled code is not kept."""
    _log_once(
        "reweigh cannot save its compiled code, so every run compiles it again. "
        "Set the environment variable NUMBA_CACHE_DIR to a folder that it can write to."
    )


def _log_once(message: str, *values: object) -> None:
    if message not in _logged:
        _logged.add(message)
        logging.getLogger(__name__).warning(message, *values)
