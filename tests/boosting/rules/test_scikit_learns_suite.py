"""scikit-learn's own AdaBoost tests, run from the installed package on our classes."""

import pytest
from sklearn.ensemble.tests import test_weight_boosting as theirs

import reweigh

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FAULTS = {
    "test_estimator": "it wants an error for a learner that is exactly at chance",
}


@pytest.fixture(autouse=True)
def _swap_classes(monkeypatch, request):
    for name in ("AdaBoostClassifier", "AdaBoostRegressor"):
        monkeypatch.setattr(theirs, name, getattr(reweigh, name))
    if fault := FAULTS.get(request.node.originalname):
        expected = pytest.mark.xfail(reason=fault, raises=pytest.fail.Exception, strict=True)
        request.applymarker(expected)


@pytest.fixture(params=range(3))
def global_random_seed(request):
    return request.param


def adopted(test):
    """List a test's cases, as pytest no longer takes them from an iterator."""
    marks = vars(test).pop("pytestmark", [])
    for names, cases in (mark.args for mark in marks):
        test = pytest.mark.parametrize(names, list(cases))(test)
    return test


globals().update(
    {name: adopted(test) for name, test in vars(theirs).items() if name.startswith("test_")}
)


@pytest.mark.parametrize("kind", [reweigh.AdaBoostClassifier, reweigh.AdaBoostRegressor])
def test_adaboost_negative_weight_error(kind):
    """Its models are built on import, before the swap."""
    theirs.test_adaboost_negative_weight_error(kind(), theirs.iris.data, theirs.iris.target)
