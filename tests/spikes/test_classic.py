from dataclasses import replace

import numpy as np
import pytest
from scipy.io import loadmat, savemat
from studies import artifact, metrics, run, write_study

from tracemill.core.spike_trains import Snippets, SpikeTrains
from tracemill.errors import InputError
from tracemill.settings.steps.spikes import SpikesSettings
from tracemill.simulate.demo import tetrode_session
from tracemill.simulate.extracellular import simulate_extracellular
from tracemill.simulate.spike_trains import merged
from tracemill.spikes.compute import sort_spikes

CLASSIC = SpikesSettings(method="classic")


def two_cells(seed=0, seconds=20, rate_hz=20000):
    return simulate_extracellular(
        1, seconds, 2, seed=seed, rate_hz=rate_hz, firing_hz=15, amplitudes_uv=(80, 160)
    )


def snippets_of(made):
    rows = np.rint(made.spikes.time_s * made.rate_hz).astype(int)[:, None] + np.arange(-15, 30)
    return Snippets(made.recording.segments[0].read().take(rows, 0, mode="clip"), made.rate_hz)


def test_it_detects_and_counts_the_units_of_a_tetrode():
    made = tetrode_session(20).extracellular
    spikes = sort_spikes(made.recording, CLASSIC, None, made.spikes, made.waveforms)
    assert spikes.n_good + spikes.n_multi == 4
    assert spikes.accuracy > 0.9
    assert spikes.waveform_correlation > 0.99


def test_tetrodes_are_sorted_apart():
    made = simulate_extracellular(16, 10, 2, firing_hz=12, amplitudes_uv=(100, 150), seed=1)
    channels = [replace(one, group=str(i // 8)) for i, one in enumerate(made.recording.channels)]
    made.waveforms[0, :, 8:] = made.waveforms[1, :, :8] = 0
    recording = replace(made.recording, channels=tuple(channels))
    for given in (None, SpikeTrains(made.spikes.time_s)):
        spikes = sort_spikes(recording, CLASSIC, given, made.spikes)
        assert spikes.accuracy > 0.9
        assert (spikes.unit_site.sel(unit=spikes.true_match) // 8).values.T.tolist() == [[0, 1]] * 8


def test_given_onsets_on_a_probe_go_to_the_block_of_their_own_peak():
    made = simulate_extracellular(32, 6, 12, firing_hz=25, amplitudes_uv=(80, 160))
    onsets = SpikeTrains(made.spikes.time_s - 0.0005)
    assert sort_spikes(made.recording, given=onsets, truth=made.spikes).accuracy > 0.8


def test_a_window_full_of_other_spikes_is_kept_and_does_not_spoil_the_sort():
    made = two_cells(rate_hz=10000)
    settings = SpikesSettings(before_ms=30, after_ms=40)
    spikes = sort_spikes(made.recording, settings, SpikeTrains(made.spikes.time_s), made.spikes)
    assert spikes.lag.values[[0, -1]] == pytest.approx([-0.03, 0.04])
    assert spikes.accuracy > 0.99


@pytest.mark.parametrize("k", [1, 2, 5])
def test_a_given_k_is_obeyed(k):
    made = two_cells(seconds=8)
    settings = SpikesSettings(n_units=k, n_components=2)
    assert sort_spikes(made.recording, settings, SpikeTrains(made.spikes.time_s)).n_units == k


def test_a_k_that_the_default_sorter_cannot_use_is_reported():
    spikes = sort_spikes(two_cells(seconds=3).recording, SpikesSettings(n_units=7))
    assert "method: classic" in spikes.attrs["notes"]


def test_given_spikes_that_overlap_each_get_their_own_unit():
    made = two_cells()
    first, second = (made.spikes.time_s[made.spikes.unit == unit] for unit in (0, 1))
    second = second[np.abs(second[:, None] - first).min(axis=1) > 0.004]
    made = replace(made, spikes=merged([first, np.sort([*second, *first[::10] + 0.0002])]))
    spikes = sort_spikes(made.recording, given=SpikeTrains(made.spikes.time_s), truth=made.spikes)
    assert np.array_equal(spikes.spike_time, made.spikes.time_s)
    assert np.array_equal(spikes.spike_unit, spikes.true_match[made.spikes.unit])


def test_a_unit_caught_on_either_of_two_equal_lobes_is_one_unit():
    made = simulate_extracellular(1, 15, 1, firing_hz=15, amplitudes_uv=(120, 120), field=False)
    lag = np.arange(-75, 76) / 4
    made.waveforms[0, :, 0] = 120 * (np.exp(-((lag - 3) ** 2) / 2) - np.exp(-(lag**2) / 2))
    spikes = sort_spikes(made.recording, CLASSIC, truth=made.spikes)
    assert spikes.n_good == 1
    assert spikes.accuracy > 0.98
    assert spikes.peak_amplitude > 100


def test_snippets_alone_are_sorted_in_their_own_order():
    made = simulate_extracellular(4, 15, 3, amplitudes_uv=(100, 200), field=False)
    stored = snippets_of(made)
    spikes = sort_spikes(replace(stored, waveforms=stored.waveforms + 2000))
    timed = sort_spikes(stored, given=SpikeTrains(made.spikes.time_s), truth=made.spikes)
    assert spikes.n_units == 3
    assert np.array_equal(spikes.spike_unit, timed.spike_unit)
    assert timed.accuracy > 0.95
    assert spikes.lag[15] == 0
    assert spikes.noise.values == pytest.approx(8, rel=0.15)
    assert spikes.spike_time.isnull().all()
    assert "rate" not in spikes
    with pytest.raises(InputError, match="one for each"):
        sort_spikes(stored, given=SpikeTrains(made.spikes.time_s[1:]))


@pytest.mark.parametrize("shape", [(1, 20, 1), (3, 1, 2), (40, 20, 12)])
@pytest.mark.parametrize("k", [None, 4])
def test_identical_snippets_are_one_unit(shape, k):
    stored = Snippets(np.ones(shape, np.float32), 10000)
    assert sort_spikes(stored, SpikesSettings(n_units=k)).n_units == 1


@pytest.mark.long
@pytest.mark.parametrize("seed", range(30))
def test_two_cells_on_one_wire_on_many_seeds(seed):
    made = two_cells(seed, 30, (10000, 20000, 30000)[seed % 3])
    settings = SpikesSettings(method="classic", before_ms=5, after_ms=5)
    given = SpikeTrains(made.spikes.time_s)
    spikes = sort_spikes(made.recording, settings, given, made.spikes, made.waveforms)
    assert spikes.n_units == 2
    assert spikes.spikes_right >= 0.99
    assert spikes.waveform_correlation > 0.99


def test_a_matlab_file_with_spike_times_runs_through_the_workflow(tmp_path):
    made = two_cells(seed=5)
    voltage = made.recording.segments[0].read()[:, 0]
    true = np.pad(made.waveforms[:, :, 0], ((0, 0), (50, 50)))
    contents = {"voltage": voltage, "time": np.arange(len(voltage)) / made.rate_hz}
    savemat(tmp_path / "wire.mat", contents | {"spiketimes": made.spikes.time_s, "shapes": true})
    config = "spikes: {method: classic, before_ms: 5, after_ms: 5}"
    run(write_study(tmp_path, [{"path": "wire.mat", "true_waveforms": "wire.mat:shapes"}], config))
    spikes = artifact(tmp_path, "wire", "spikes")
    assert spikes.sizes["unit"] == 2
    assert spikes.lag.values[[0, -1]] == pytest.approx([-0.005, 0.005])
    assert np.mean(spikes.spike_unit.values == spikes.true_match.values[made.spikes.unit]) >= 0.99
    for waveform, template in zip(true, spikes.template.sel(unit=spikes.true_match), strict=True):
        assert np.corrcoef(waveform, template[:, 0])[0, 1] > 0.99
    assert metrics(tmp_path, "wire")["spikes"]["waveform_correlation"] > 0.99


def test_one_cluster_of_the_hc1_snippets_is_the_cell_recorded_from_inside(data):
    file = loadmat(data / "hc1-d533101-waveforms/d533101.mat")
    spikes = sort_spikes(Snippets(file["ec_spikes"].T.astype(np.float32), 10000))
    cell = file["label"].ravel() == 1
    clusters = spikes.spike_unit.values == spikes.unit.values[:, None]
    assert np.max((clusters & cell).sum(axis=1) / (clusters | cell).sum(axis=1)) > 0.7
