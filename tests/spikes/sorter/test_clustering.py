import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from tracemill.spikes.sorter.clustering.unimodal_split import cluster_unimodal


@pytest.mark.parametrize("seed", range(5))
def test_clusters_of_unequal_sizes_are_found_at_any_scale(seed):
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(5), [1500, 400, 400, 120, 40])
    rows = rng.normal(0, 3, (5, 12))[truth] + rng.standard_normal((len(truth), 12))
    labels = cluster_unimodal(rows)
    assert adjusted_rand_score(truth, labels) > 0.98
    np.testing.assert_array_equal(labels, cluster_unimodal(rows * 2.0**-30))


@pytest.mark.parametrize("count", [30, 200, 2000])
@pytest.mark.parametrize("law", ["normal", "uniform", "exponential"])
def test_one_mode_is_seldom_cut(law, count):
    draw = getattr(np.random.default_rng(count), law)
    cuts = [cluster_unimodal(draw(size=(count, 8))).max() > 0 for _ in range(20)]
    assert sum(cuts) <= 2


@pytest.mark.parametrize("rows", [np.empty((0, 3)), np.ones((5, 3)), np.ones((100, 3))])
def test_few_or_equal_rows_are_one_cluster(rows):
    np.testing.assert_array_equal(cluster_unimodal(rows), np.zeros(len(rows)))
