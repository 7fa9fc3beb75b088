import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from tracemill.core.spike_trains import SpikeTrains
from tracemill.errors import InputError
from tracemill.simulate.extracellular import simulate_extracellular
from tracemill.simulate.spike_trains import merged, poisson_times
from tracemill.spikes.compute import sort_spikes
from tracemill.spikes.metrics.ground_truth import shared_spikes


def spoiled(seed):
    """Three true units; a sort that misses and adds spikes, loses a unit and invents one."""
    rng = np.random.default_rng(seed)
    true = [poisson_times(10, 60, rng) for _ in range(3)]
    found = [
        poisson_times(4, 60, rng),
        np.sort([*true[1][::4], *true[1][1::4], *true[1][2::4], *poisson_times(1, 60, rng)]),
        true[0] + rng.uniform(-1e-4, 1e-4, len(true[0])),
    ]
    return merged(true), merged(found)


@pytest.mark.parametrize("seed", range(2))
def test_scores_equal_spikeinterfaces(seed):
    from spikeinterface.comparison import compare_sorter_to_ground_truth
    from spikeinterface.core import NumpySorting

    truth, found = spoiled(seed)
    ours = sort_spikes(None, given=found, truth=truth)
    sortings = [
        NumpySorting.from_samples_and_labels([np.rint(t.time_s * 3e4).astype(int)], [t.unit], 3e4)
        for t in (truth, found)
    ]
    theirs = compare_sorter_to_ground_truth(*sortings).get_performance().astype(float)
    for name in ("accuracy", "precision", "recall"):
        assert ours[f"true_{name}"].values == pytest.approx(theirs[name].values, abs=0.004)
    assert ours.true_match.values.tolist() == [2, 1, -1]
    assert ours.n_spurious == 1


@pytest.mark.parametrize("seed", range(5))
def test_shared_spikes_are_a_maximum_matching(seed):
    first, second = np.sort(np.random.default_rng(seed).uniform(0, 0.2, (2, 150)))
    near = csr_array(np.abs(first[:, None] - second) <= 0.0004)
    assert shared_spikes(first, second) == np.sum(maximum_bipartite_matching(near) >= 0)


def test_true_times_may_mark_the_onset():
    truth, _ = spoiled(0)
    spikes = sort_spikes(None, given=SpikeTrains(truth.time_s + 0.0009, truth.unit), truth=truth)
    assert spikes.accuracy == 1
    assert spikes.true_offset.values == pytest.approx(0.0009, abs=2e-5)


def test_true_waveforms_find_their_units_by_shape_and_size():
    made = simulate_extracellular(1, 8, 3, firing_hz=15, amplitudes_uv=(80, 300))
    spikes = sort_spikes(made.recording, given=made.spikes, true_waveforms=made.waveforms[::-1])
    assert spikes.true_match.values.tolist() == [2, 1, 0]
    assert spikes.waveform_correlation > 0.99
    assert spikes.true_waveform.values[::-1] == pytest.approx(spikes.template.values, abs=12)


@pytest.mark.parametrize(
    ("kept", "problem"), [(np.s_[:1], "1 true wave"), (np.s_[..., :1], "4 ch")]
)
def test_true_waveforms_of_the_wrong_shape_are_refused(kept, problem):
    made = simulate_extracellular(4, 1, 2)
    with pytest.raises(InputError, match=problem):
        sort_spikes(made.recording, None, made.spikes, made.spikes, made.waveforms[kept])
