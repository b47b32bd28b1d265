"""A file of any kind of model, damaged at random, is refused or predicts safely."""

import json
import random
from copy import deepcopy
from functools import reduce
from operator import getitem

import numpy as np
import pytest
from model.test_saving import ODD_VALUES, places
from sklearn.utils.validation import _num_samples
from test_fixtures import FIXTURES, KINDS, SAVED

from reweigh import ModelFileError, load


def damage_bytes(content, rng):
    start, other = rng.randrange(len(content)), rng.randrange(len(content))
    patch = rng.choice([b"", rng.randbytes(1), b"%d" % rng.randrange(99), content[other:][:9]])
    return content[:start] + patch + content[start + rng.choice([0, 1, 9]) :]


def damage_structure(content, rng):
    document = json.loads(content)
    (*path, key), other = rng.sample(list(places(document)), 2)
    parent, borrowed = reduce(getitem, path, document), reduce(getitem, other, document)
    value, choices = parent[key], [rng.choice(ODD_VALUES), deepcopy(borrowed)]
    if isinstance(value, list):
        choices += [value * 2, value[1:], value[::-1]]
    elif isinstance(value, int | float):
        choices += [value + 1, value - 1, -value]
    parent[key] = rng.choice(choices)
    if rng.random() < 0.15:
        del parent[key]
    return json.dumps(document).encode()


@pytest.mark.parametrize("damage", [damage_bytes, damage_structure])
@pytest.mark.parametrize("kind", KINDS)
def test_damage_is_refused_or_harmless(kind, damage, tmp_path):
    intact = (
        FIXTURES / f"v{min(version for version, each in SAVED if each == kind)}" / f"{kind}.json"
    )
    path = tmp_path / "model.json"
    X, schema, rng, n_refused = KINDS[kind][2][:20], load(intact).schema_, random.Random(kind), 0
    for _ in range(100):
        path.write_bytes(damage(intact.read_bytes(), rng))
        try:
            model = load(path)
        except ModelFileError:
            n_refused += 1
            continue
        if model.schema_ == schema:  # another may rightly refuse this table
            assert np.isfinite(getattr(model, "predict_proba", model.predict)(X)).all()
            assert len(model.predict(X)) == _num_samples(X)
            if kind == "intervals" and model._fitted.model.intervals:
                assert np.isfinite(model.predict_interval(X)).all()
    assert 40 < n_refused < 100
