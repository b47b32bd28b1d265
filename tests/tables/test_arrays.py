"""Arrays, lists and sparse matrices."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from reweigh.model.schema import Schema
from reweigh.tables import encode, learn_schema

NAN = np.nan
SMALL = np.array([[0, 1], [1, 0], [1, 1]])


class ArrayLike:
    def __array__(self, dtype=None, copy=None):
        return SMALL


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_arrays_pass_through_in_any_layout(dtype, tmp_path):
    X = np.arange(24, dtype=dtype).reshape(6, 4)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for view in (X, X.T, X[::-2, ::2], mapped, X.view(np.matrix), np.ma.array(X)):
        schema, matrix = learn_schema(view)
        assert schema == Schema(view.shape[1])
        for result in (matrix, encode(view, schema)):
            assert type(result) is np.ndarray
            assert np.shares_memory(result, view)
            assert_array_equal(result, view)


def test_unaligned_and_byte_swapped_arrays_are_mended():
    unaligned = np.zeros(49, np.uint8)[1:].view(np.float64).reshape(3, 2)
    unaligned[:] = SMALL
    for X in (unaligned, SMALL.astype(">f8"), SMALL.astype(">f4"), SMALL.astype(">i8")):
        matrix = encode(X, Schema(2))
        assert matrix.flags.aligned
        assert matrix.dtype.isnative
        assert_array_equal(matrix, SMALL)


@pytest.mark.parametrize(
    "X",
    [SMALL.astype(code) for code in "?bBhHiIqQegOUST"] + [SMALL.tolist(), ArrayLike()],
)
def test_numbers_are_numbers_in_any_dtype(X):
    schema, matrix = learn_schema(X)
    assert schema == Schema(2)
    assert matrix.dtype in (np.float32, np.float64)
    assert_array_equal(matrix, SMALL)
    assert_array_equal(encode(X, schema), SMALL)


@pytest.mark.parametrize(("largest", "dtype"), [(2**24, np.float32), (2**24 + 1, np.float64)])
def test_float32_is_used_only_where_it_loses_nothing(largest, dtype):
    mixed = pd.DataFrame({"a": ["u", "u"], "b": [0, -largest]})
    for X in (np.array([[0, 0], [0, -largest]]), mixed):
        matrix = learn_schema(X)[1]
        assert matrix.dtype == dtype
        assert matrix.tolist() == [[0, 0], [0, -largest]]


@pytest.mark.parametrize(
    "gap", [None, NAN, pd.NA, pd.NaT, np.datetime64("NaT", "s"), Decimal("NaN")]
)
def test_every_spelling_of_missing_is_nan(gap):
    schema, matrix = learn_schema([[1.5, "a"], [gap, gap], [np.inf, "a"]])
    assert schema.column(1).categories == ("a",)
    assert_array_equal(matrix, [[1.5, 0], [NAN, NAN], [np.inf, 0]])


@pytest.mark.parametrize("dtype", [float, int, object, "U1", "M8[s]"])
def test_masked_entries_are_missing(dtype):
    X = np.ma.array(SMALL.astype(dtype), mask=[[0, 0], [1, 0], [0, 0]])
    assert_array_equal(learn_schema(X)[1], [[0, 1], [NAN, 0], [1, 1]])
    assert_array_equal(X.data, SMALL.astype(dtype))


@pytest.mark.parametrize("container", [list, np.array, lambda rows: np.array(rows, dtype=object)])
def test_text_is_judged_column_by_column(container):
    schema, matrix = learn_schema(container([["1.5", "b"], ["-2e3", "a"]] * 2))
    assert list(schema.special) == [1]
    assert_array_equal(matrix, [[1.5, 1], [-2000, 0]] * 2)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.ones(3), ValueError, "Reshape your data"),
        ([1, 2], ValueError, "Reshape your data"),
        (pd.Series([1, 2]), ValueError, "Reshape your data"),
        (None, ValueError, "Expected 2D array"),
        (sparse.coo_array(np.ones(2)), ValueError, "Reshape your data"),
        (np.ones((2, 2, 2)), ValueError, "dim 3"),
        (np.ones((0, 2)), ValueError, r"0 sample\(s\)"),
        (pd.DataFrame(columns=["a", "b"]), ValueError, r"0 sample\(s\)"),
        (np.ones((12, 0)), ValueError, r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum"),
        (pd.DataFrame(index=[0]), ValueError, r"0 feature\(s\)"),
        (SMALL * 1j, ValueError, "Complex data not supported"),
        (sparse.csr_array(SMALL * 1j), ValueError, "Complex data not supported"),
        (pd.DataFrame(SMALL * 1j), ValueError, "Complex data not supported"),
        ([[1j, None]], ValueError, "Complex data not supported"),
        ([[1.0, {}]], TypeError, "'x1'.*argument must be .* string.* number"),
        ([[1.0, object()]], TypeError, "'x1'.*argument must be .* string.* number"),
        ([[1, 10**400]], ValueError, "'x1'.*too large"),
        ([[1, 2], [3]], ValueError, "inhomogeneous"),
    ],
)
def test_what_is_no_table_is_refused(X, error, message):
    with pytest.raises(error, match=message):
        learn_schema(X)
    with pytest.raises(error, match=message):
        encode(X, Schema(2))


def test_a_wrong_column_count_is_refused_in_scikit_learns_words():
    message = "X has 3 features, but Booster is expecting 4 features as input."
    for X in (np.eye(3), sparse.eye(3), pd.DataFrame(np.eye(3))):
        with pytest.raises(ValueError, match=message):
            encode(X, Schema(4), "Booster")


@pytest.mark.parametrize("container", [sparse.coo_array, sparse.coo_matrix])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("dtype", [bool, np.int64, np.float64])
def test_sparse_formats_become_canonical_csr(container, layout, dtype):
    matrix = learn_schema(container(SMALL.astype(dtype)).asformat(layout))[1]
    assert type(matrix) is sparse.csr_array
    assert matrix.has_canonical_format
    assert matrix.dtype in (np.float32, np.float64)
    assert_array_equal(matrix.toarray(), SMALL)


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_canonical_csr_is_not_copied(index):
    X = sparse.csr_array(SMALL.astype(np.float32))
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    assert learn_schema(X)[1] is X
    assert np.shares_memory(encode(sparse.csr_matrix(X), Schema(2)).data, X.data)


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csr_matrix])
def test_untidy_csr_is_tidied_in_a_copy(container):
    X = container(([1.0, 2.0, 3.0], [1, 0, 1], [0, 3]), shape=(1, 2))
    matrix = learn_schema(X)[1]
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([0, 1], [2, 4])
    assert (X.indices.tolist(), X.data.tolist()) == ([1, 0, 1], [1, 2, 3])


def test_sparse_input_cannot_hold_categories():
    X = sparse.csr_array(SMALL)
    with pytest.raises(ValueError, match="Sparse input cannot have categorical_features"):
        learn_schema(X, [0])
    with pytest.raises(ValueError, match=r"'x1'.*cannot be sparse"):
        encode(X, learn_schema(SMALL, [1])[0])
