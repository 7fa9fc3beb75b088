import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from tracemill.decoding.evaluation.roc import roc_analysis
from tracemill.errors import NotApplicable


@pytest.mark.parametrize("d_prime", [-2.0, -0.5, 0.5, 1.0, 3.0])
def test_two_gaussians_give_the_known_auc_and_their_midpoint(d_prime):
    positive = np.arange(60_000) < 20_000
    values = 7 + 2 * (np.random.default_rng(1).normal(size=len(positive)) + d_prime * positive)
    roc = roc_analysis(values, positive)
    assert roc.auc == pytest.approx(norm.cdf(d_prime / np.sqrt(2)), abs=0.01)
    assert roc.d_prime == pytest.approx(d_prime, abs=0.05)
    assert roc.threshold == pytest.approx(7 + d_prime, abs=0.2)
    assert roc.direction == np.sign(d_prime)
    hits = roc.predict(values)[positive].mean()
    assert hits == pytest.approx(norm.cdf(abs(d_prime) / 2), abs=0.04)


@pytest.mark.parametrize("seed", range(5))
def test_auc_with_ties_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    positive = rng.random(80) < 0.3
    values = rng.poisson(2 + positive)
    roc = roc_analysis(values, positive)
    assert roc.auc == pytest.approx(roc_auc_score(positive, values))
    false, true = roc.thinned()
    assert np.trapezoid(true, false) == pytest.approx(roc.auc, abs=1e-3)


@pytest.mark.parametrize("scale", [1e-12, 1.0, -1e9])
def test_separate_classes_get_the_middle_of_their_gap(scale):
    roc = roc_analysis(scale * np.array([0, 1, 2, np.nan, 6, 9]), [0, 0, 0, 0, 1, 1])
    assert roc.threshold == pytest.approx(4 * scale, abs=0)
    assert roc.auc == (scale > 0)


def test_one_class_has_no_curve():
    with pytest.raises(NotApplicable, match="both classes"):
        roc_analysis([1, 2, 3], [True] * 3)
