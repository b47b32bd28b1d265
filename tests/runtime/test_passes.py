"""Passes over rows, on tables of several blocks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference_rules import booster
from sklearn.datasets import make_classification, make_friedman1

from reweigh.runtime.crew import Crew, row_pass
from reweigh.runtime.intrinsics import exp


@row_pass
def exponentiate(start: int, stop: int, sums, values):
    sums[0] = stop - start
    for row in range(start, stop):
        values[row] = exp(values[row])


def test_exp_is_numpys_within_its_range():
    powers = np.r_[0, -1e300, 1e300, np.linspace(-700, 700, 9001), np.linspace(-1, 1, 1000)]
    found = powers.copy()
    assert exponentiate(Crew.of(3), found, shape=(1,)).sum() == len(powers)
    assert found[0] == 1
    assert_allclose(found, np.exp(powers.clip(-700, 700)), rtol=2e-13)
    assert_allclose(found[-1000:], np.exp(powers[-1000:]), rtol=1e-15)


@pytest.mark.parametrize("algorithm", ["logit", "mh", "mada", "robust"])
def test_threads_change_no_bit_of_a_model(algorithm):
    X, y = make_classification(12_000, 10, n_informative=5, n_classes=3, random_state=0)
    weight = np.random.default_rng(0).poisson(3, len(y))
    one, three = (
        booster(algorithm, n_estimators=4, n_jobs=n, calibration="cv").fit(X, y, weight)
        for n in (1, 3)
    )
    assert_array_equal(one.predict_proba(X), three.predict_proba(X))


@pytest.mark.parametrize(
    "loss", ["linear", "exponential", "squared_error", "huber", "quantile", "poisson"]
)
def test_threads_change_no_bit_of_a_regressor(loss):
    X, y = make_friedman1(20_000, noise=1, random_state=0)
    algorithm = "r2" if loss in ("linear", "exponential") else "residual"
    one, three = (
        booster(algorithm, loss=loss, n_estimators=4, n_jobs=n).fit(X, np.abs(y)) for n in (1, 3)
    )
    assert_array_equal(one.predict(X), three.predict(X))
