"""Turn class labels into codes."""

from typing import Any

import numpy as np

from reweigh.tables.cells import factorize, is_missing
from reweigh.tables.checks import check_given, check_length
from reweigh.tables.numeric import may_be_rounded

MAX_CLASSES = 10_000


def encode_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Give a target's classes, as scikit-learn's ``classes_``, and each row's position among them.

    The labels are integers, booleans, strings, times or whole-number floats, and none is missing.
    """
    labels = _as_vector(y)
    check_length(labels.size, n_rows)
    if labels.dtype.kind == "f":
        _check_whole(labels)
    if labels.dtype.kind in "Mm":
        _refuse_missing(np.isnat(labels))
        classes, codes = np.unique(labels, return_inverse=True)
    elif labels.dtype.kind in "biuf":
        classes, codes = _encode_numbers(labels)
    else:
        classes, codes = _encode_objects(labels)
    if classes.size > MAX_CLASSES:
        raise ValueError(
            f"y has more than {MAX_CLASSES:,} classes, which is the limit. "
            "The target looks like an id or a quantity, not a class."
        )
    return classes, codes.astype(np.int32, copy=False)


def join_classes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Give the classes of two parts of a target together."""
    kinds = {first.dtype.kind, second.dtype.kind}
    alike = len(kinds) == 1 or kinds <= set("biuf")  # or NumPy would turn numbers into text
    both = np.concatenate([first, second], dtype=None if alike else object)
    return encode_labels(both, both.size)[0]


def find_classes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Give each label's position among the classes, or -1."""
    if labels.dtype.kind == classes.dtype.kind in "Mm":  # in Python, each unit has its own type
        converted = labels.astype(classes.dtype)
        exact = converted.astype(labels.dtype) == labels
        labels = np.where(exact, converted, np.array("NaT", classes.dtype))
    number = {label: k for k, label in enumerate(classes.tolist())}
    return np.array([number.get(label, -1) for label in labels.tolist()])


def refuse_hidden_gaps(y: Any) -> None:
    """Refuse masked entries and NaT, which a cast would turn into ordinary numbers."""
    if np.ma.isMaskedArray(y):
        _refuse_missing(np.count_nonzero(np.ma.getmaskarray(y), tuple(range(1, y.ndim))) > 0)
    if getattr(getattr(y, "dtype", None), "kind", None) in ("M", "m"):
        _refuse_missing(np.asarray(y != y).ravel())


def _as_vector(y: Any) -> np.ndarray:
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind != "c":
        return y
    check_given(y)
    from sklearn.utils import column_or_1d

    refuse_hidden_gaps(y)
    labels = column_or_1d(y, warn=True)
    if isinstance(y, list | tuple) and labels.dtype.kind == "U" and "nan" in labels:
        items = np.array(y, dtype=object).ravel()  # among strings, NumPy spells NaN out
        _refuse_missing(items != items)
    if labels.dtype.kind == "f" and may_be_rounded(labels) and np.asarray(y).dtype.kind in "iu":
        return np.asarray(y).ravel()  # scikit-learn makes floats of pandas' nullable integers
    return labels


def _check_whole(labels: np.ndarray) -> None:
    _refuse_missing(np.isnan(labels))
    if np.isinf(labels).any():
        raise ValueError("Input y contains infinity, which is not a class label.")
    if (labels != np.rint(labels)).any():
        raise ValueError(
            "Unknown label type: continuous. A classifier needs discrete classes, "
            "but y holds fractions, like a regression target."
        )


def _encode_numbers(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count instead of sorting when the labels lie close together, as they nearly always do."""
    low, high = int(labels.min()), int(labels.max())
    if high - low > MAX_CLASSES or max(-low, high) >= 2**31:
        return np.unique(labels, return_inverse=True)
    steps = np.subtract(labels, low, dtype=np.intp, casting="unsafe")
    seen = np.bincount(steps) > 0
    classes = (np.flatnonzero(seen) + low).astype(labels.dtype)
    return classes, steps if seen.all() else (np.cumsum(seen) - 1)[steps]


def _encode_objects(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    try:
        distinct, positions = factorize(labels.tolist())
    except TypeError:
        raise ValueError("Unknown label type: each label must be a string or a number.") from None
    if any(map(is_missing, distinct)):
        _refuse_missing(np.array([*map(is_missing, distinct)])[positions])
    if all(isinstance(label, str) for label in distinct):
        classes, codes = np.unique(np.array(distinct, dtype=labels.dtype), return_inverse=True)
    elif (numbers := np.array(distinct)).dtype.kind in "biuf" and numbers.ndim == 1:
        classes, codes = encode_labels(numbers, numbers.size)
    else:
        types = sorted({type(label).__name__ for label in distinct})
        raise ValueError(
            f"Unknown label type: y holds {' and '.join(types)}. "
            "Labels must be all strings or all numbers."
        )
    return classes, codes[positions]


def _refuse_missing(missing: np.ndarray) -> None:
    if missing.any():
        raise ValueError(
            f"Input y contains NaN or another missing label, first in row {missing.argmax()} "
            f"({missing.sum()} in all). Leave those rows out."
        )
