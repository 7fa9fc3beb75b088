from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from sklearn.decomposition import PCA

from tracemill.core.recording import Recording, Scale
from tracemill.core.spike_trains import Snippets, SpikeTrains
from tracemill.errors import InputError, NotApplicable
from tracemill.io.results.netcdf import save_artifact
from tracemill.settings.steps.spikes import SpikesSettings
from tracemill.simulate.extracellular import simulate_extracellular
from tracemill.simulate.spike_trains import merged
from tracemill.spikes.compute import sort_spikes

ROUTES = ["matching", "classic", "times", "units"]


@pytest.fixture(scope="module")
def made():
    return simulate_extracellular(4, 8, 3, firing_hz=12, amplitudes_uv=(90, 200))


@pytest.fixture(scope="module")
def spikes(made):
    return sort_spikes(made.recording, truth=made.spikes, true_waveforms=made.waveforms)


def by_route(route, recording, known, **options):
    given = {"times": SpikeTrains(known.time_s), "units": known}.get(route)
    settings = SpikesSettings(method="classic" if route == "classic" else "matching")
    return sort_spikes(recording, settings, given, **options)


def assert_round_trip(dataset, path):
    save_artifact(dataset, path)
    xr.testing.assert_equal(xr.load_dataset(path), dataset)
    for name, variable in dataset.variables.items():
        assert variable.dtype.kind == "U" or "units" in variable.attrs, name


def test_the_default_sort_finds_the_truth_and_saves(spikes, tmp_path):
    assert spikes.n_good == 3
    assert spikes.accuracy > 0.97
    assert spikes.waveform_correlation > 0.99
    assert spikes.template.dims == ("unit", "lag", "channel")
    assert (abs(spikes.template).max("channel").idxmax("lag") == 0).all()
    assert_round_trip(spikes, tmp_path / "spikes.nc")


def test_the_stored_components_are_those_of_the_stored_snippets(spikes):
    rows = spikes.snippet.values.reshape(spikes.sizes["sample"], -1).astype(float)
    peer = PCA(3, svd_solver="full").fit(rows)
    vectors = spikes.waveform_eigenvector.values.reshape(3, -1)
    assert spikes.waveform_eigenvalue[:3].values == pytest.approx(peer.explained_variance_)
    assert np.abs(vectors @ peer.components_.T) == pytest.approx(np.eye(3), abs=1e-4)
    assert np.abs(spikes.projection.values) == pytest.approx(np.abs(peer.transform(rows)), abs=0.01)


def test_snippets_and_the_excerpt_show_the_same_trace(spikes):
    times = spikes.excerpt_time.values
    shown = np.flatnonzero((spikes.snippet_time > times[99]) & (spikes.snippet_time < times[-99]))
    assert len(shown) > 3
    for snippet, time_s in zip(spikes.snippet[shown], spikes.snippet_time[shown], strict=True):
        trace = spikes.excerpt.sel(excerpt_time=float(time_s) + spikes.lag.values, method="nearest")
        assert snippet.values == pytest.approx(trace.values, abs=0.05)


def test_histograms_count_the_spike_times(spikes):
    times = np.rint(spikes.spike_time.values * 30000)
    trains = [times[spikes.spike_unit == unit] for unit in spikes.unit]
    edges = np.arange(201) * 15 - 0.5
    assert np.array_equal(spikes.isi_count_unsorted, np.histogram(np.diff(times), edges)[0])
    assert np.array_equal(spikes.isi_count[1], np.histogram(np.diff(trains[1]), edges)[0])
    delays = trains[int(spikes.pair_second[0])] - trains[int(spikes.pair_first[0])][:, None]
    expected = np.histogram(delays, np.arange(-50.5, 51) * 30 - 0.5)[0]
    assert np.array_equal(spikes.cross_correlogram[0], expected)
    assert spikes.binned_rate.mean("time_bin").values == pytest.approx(spikes.rate.values)


@pytest.mark.parametrize("route", ROUTES)
def test_threads_and_scale_change_nothing(made, route):
    one = by_route(route, made.recording, made.spikes)
    xr.testing.assert_identical(one, by_route(route, made.recording, made.spikes, threads=2))
    tiny = replace(made.recording.segments[0], scale=Scale.uniform(4, 0.195 * 2.0**-30))
    scaled = by_route(route, replace(made.recording, segments=(tiny,)), made.spikes)
    for name in ("spike_time", "spike_unit", "snr", "isolation", "quality"):
        xr.testing.assert_allclose(scaled[name], one[name], rtol=1e-3)


@pytest.mark.parametrize("route", ROUTES)
def test_a_flat_channel_and_missing_samples_are_passed_over(made, route, tmp_path):
    samples = np.column_stack([made.recording.segments[0].read(), np.zeros(240000)])
    samples[30000:36000] = samples[90000:91000, 1] = np.nan
    spikes = by_route(route, Recording.from_arrays(samples, 30000), made.spikes, truth=made.spikes)
    assert spikes.accuracy > 0.85
    assert np.isfinite(spikes.template).all()
    assert not spikes.template[..., 4].any()
    assert_round_trip(spikes, tmp_path / "spikes.nc")


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("length", "takes"), [(5, 1), (40, 200), (3000, 1)])
def test_tiny_recordings_work_or_say_why_not(route, length, takes, tmp_path):
    samples = np.random.default_rng(0).standard_normal((takes, length, 2))
    known = merged([np.array([0.0]), np.array([length * takes - 1]) / 30000])
    try:
        spikes = by_route(route, Recording.from_arrays(list(samples), 30000), known, truth=known)
    except NotApplicable:
        assert length == 5
        return
    assert spikes.n_good == 0
    assert_round_trip(spikes, tmp_path / "spikes.nc")


@pytest.mark.parametrize("method", ["matching", "classic"])
def test_a_recording_with_no_spikes_scores_zero(made, method, tmp_path):
    silent = replace(made, waveforms=0 * made.waveforms, duration_s=1).recording
    settings = SpikesSettings(method=method, threshold_sd=6)
    for truth in (None, made.spikes):
        spikes = sort_spikes(silent, settings, None, truth, made.waveforms)
        assert spikes.n_units == spikes.waveform_correlation == 0
        assert spikes.get("accuracy", 0) == 0
        assert_round_trip(spikes, tmp_path / "spikes.nc")


def test_gaps_count_for_no_rate_and_no_interval_spans_two_segments():
    whole = Recording.from_arrays([np.zeros(1000)] * 3, 100, kind="field")
    late = replace(whole.segments[2], start_s=500.0)
    recording = replace(whole, segments=(*whole.segments[:2], late))
    times = np.concatenate([start + np.array([0, 4, 9.99]) for start in (0, 10, 500)])
    spikes = sort_spikes(recording, given=SpikeTrains(times))
    assert spikes.rate == pytest.approx(9 / 30)
    assert spikes.isi_count.sum() == spikes.autocorrelogram.sum() == 0
    assert spikes.time_bin[-1] == pytest.approx(509.5)
    assert "field potential" in spikes.attrs["skipped_waveforms"]


def test_counts_in_bins_are_one_unit_whose_doubles_are_no_violations():
    times = np.repeat(np.arange(5000) / 100, np.random.default_rng(0).poisson(0.7, 5000))
    spikes = sort_spikes(None, given=SpikeTrains(times))
    assert np.array_equal(spikes.spike_time, times)
    assert spikes.quality.values.tolist() == ["good"]


def test_given_spikes_outside_the_trace_are_reported(made):
    given = SpikeTrains(np.append(made.spikes.time_s, 99), np.append(made.spikes.unit, 0))
    spikes = sort_spikes(made.recording, given=given)
    assert spikes.n_spikes == len(made.spikes.time_s)
    assert spikes.attrs["notes"].startswith("1 given")


def test_a_probe_keeps_a_few_sites_of_each_unit_and_places_it(tmp_path):
    made = simulate_extracellular(96, 1.5, 130, firing_hz=20, amplitudes_uv=(100, 200))
    spikes = sort_spikes(made.recording, given=made.spikes)
    peaks = made.waveforms.min(axis=1).argmin(axis=1)
    assert (spikes.unit_site == peaks[:, None]).any("site").all()
    assert np.median(np.abs(spikes.unit_position.sel(axis="y") - made.sites_um[peaks, 1])) < 12
    assert spikes.snippet.nbytes <= 4 << 20
    assert (spikes.sizes["pair"], spikes.sizes["excerpt_channel"]) == (120, 8)
    assert_round_trip(spikes, tmp_path / "spikes.nc")


def test_impossible_inputs_say_why():
    with pytest.raises(NotApplicable, match="no trace"):
        sort_spikes(None)
    with pytest.raises(NotApplicable, match="too low"):
        sort_spikes(Recording.from_arrays(np.arange(100.0), 1))
    with pytest.raises(NotApplicable, match="flat"):
        sort_spikes(Recording.from_arrays(np.zeros(9000), 30000))
    with pytest.raises(NotApplicable, match="no snippets"):
        sort_spikes(Snippets(np.zeros((0, 30, 4), np.float32), 30000))
    with pytest.raises(InputError, match="ascending"):
        sort_spikes(None, given=SpikeTrains(np.array([2.0, 1.0])))
    assert sort_spikes(None, given=SpikeTrains(np.empty(0))).n_units == 0
