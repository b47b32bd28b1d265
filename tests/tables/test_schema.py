"""The schema survives JSON, and a damaged one does not."""

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from reweigh.model.schema import Schema
from reweigh.tables import encode, learn_schema


def test_a_learned_schema_round_trips_exactly():
    levels = [True, 0.1, 2**64 + 1, np.inf, "1", "é", np.str_("z"), np.float32(2.5)]
    X = [[level, 2**70 + i, np.datetime64(2**60 + i, "ns")] for i, level in enumerate(levels * 4)]
    schema, matrix = learn_schema(X)
    loaded = msgspec.json.decode(msgspec.json.encode(schema), type=Schema)
    assert len(schema.column(0).categories) == len(levels)
    assert repr(loaded) == repr(schema)
    assert_array_equal(encode(X, loaded), matrix)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"n_columns": 0}, "0 columns"),
        ({"names": ["a"]}, "1 names for 2"),
        ({"special": {2: {}}}, "position"),
        ({"special": {-1: {}}}, "position"),
        ({"special": {0: {"kind": "colour"}}}, "colour"),
        ({"special": {0: {"categories": ["a"]}}}, "cannot have categories"),
        ({"special": {0: {"kind": "category", "offset": 1}}}, "cannot have an offset"),
        ({"special": {0: {"kind": "category", "categories": [1, 1.0]}}}, "distinct"),
        ({"special": {0: {"kind": "category", "categories": [*range(10_001)]}}}, "at most"),
        ({"special": {0: {"kind": "category", "categories": [np.nan]}}}, "finite"),
        ({"special": {0: {"offset": 10**400}}}, "range"),
    ],
)
def test_a_damaged_schema_is_refused(damage, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        msgspec.convert({"n_columns": 2} | damage, Schema)


def test_a_schema_before_version_3_reads_spelling_and_utc():
    special = {0: {"kind": "category", "categories": ["é"]}, 1: {"kind": "date"}}
    special[1]["clock"] = {"changes": [], "offsets": [3600]}
    old = msgspec.convert({"n_columns": 2, "special": special}, Schema)
    X = [["e\u0301", np.datetime64("1970-01-01T01:00")]]
    assert_array_equal(encode(X, old), [[np.nan, 3600]])
    assert_array_equal(encode(X, msgspec.structs.replace(old, normalized=True)), [[0, 0]])
