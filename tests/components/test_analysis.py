from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
import xarray as xr
from pydantic import ValidationError
from sklearn.decomposition import FastICA

from tracemill.components import covariance
from tracemill.components.compute import compute_components
from tracemill.components.ica_apply import cleaned
from tracemill.core.recording import Recording
from tracemill.errors import InputError, NotApplicable
from tracemill.io.read_session import read_recording
from tracemill.io.results.netcdf import save_artifact
from tracemill.settings.steps.components import ComponentsSettings

RATE = 250


def analyse(samples, rate_hz=RATE, **settings):
    return compute_components(
        Recording.from_arrays(samples, rate_hz), ComponentsSettings(**settings)
    )


def mixed(seed=0, channels=6, count=10_000):
    rng = np.random.default_rng(seed)
    return rng.laplace(size=(count, channels)) @ rng.normal(size=(channels, channels))


def sources_of(samples, result):
    return (samples - samples.mean(axis=0)) @ result.ica_unmixing.values.T


def best_r(true, found):
    return np.abs(np.corrcoef(true.T, found.T)[: true.shape[1], true.shape[1] :]).max(axis=1)


def with_channel(recording, index, **changes):
    channels = list(recording.channels)
    channels[index] = replace(channels[index], **changes)
    return replace(recording, channels=tuple(channels))


@pytest.mark.parametrize("seed", range(6))
def test_ica_unmixes_three_sources(seed):
    rng = np.random.default_rng(seed)
    phase = 2 * np.pi * np.arange(8000) / RATE
    true = np.column_stack(
        [np.sin(7.1 * phase), scipy.signal.sawtooth(3.3 * phase), rng.laplace(size=len(phase))]
    )
    samples = true @ rng.normal(size=(3, 3)) + 50
    result = compute_components(Recording.from_arrays(samples, RATE), seed=seed)
    assert result.ica_converged
    assert best_r(true, sources_of(samples, result)).min() > 0.99
    assert set(result.ica_label.values) <= {"other", "common reference"}


def test_ica_finds_the_sources_of_fastica():
    samples = mixed(count=50_000)
    peer = FastICA(random_state=0, tol=1e-7).fit_transform(samples)
    assert best_r(peer, sources_of(samples, analyse(samples, ica_highpass_hz=0))).min() > 0.9999


def test_the_high_pass_keeps_drift_from_spoiling_ica():
    rng = np.random.default_rng(0)
    true, mixing = rng.laplace(size=(20_000, 4)), rng.normal(size=(4, 4))
    drift = 30 * np.sin(np.outer(np.arange(20_000) / RATE, [0.11, 0.17, 0.23, 0.31]))
    unmixing = analyse(true @ mixing + drift).ica_unmixing.values
    assert best_r(true, true @ mixing @ unmixing.T).min() > 0.99
    with pytest.raises(InputError, match="ica_highpass_hz"):
        analyse(true, ica_highpass_hz=125)


@pytest.mark.parametrize("standardise", [False, True])
def test_matrices_and_spectrum_match_numpy(standardise):
    samples = mixed() + 300
    result = analyse([samples[:3000], samples[3000:]], standardise=standardise)
    np.testing.assert_allclose(result.covariance, np.cov(samples.T), rtol=1e-4)
    np.testing.assert_allclose(result.correlation, np.corrcoef(samples.T), atol=1e-5)
    matrix = np.corrcoef(samples.T) if standardise else np.cov(samples.T)
    values = np.linalg.eigvalsh(matrix)[::-1]
    np.testing.assert_allclose(result.pca_explained, values / values.sum(), rtol=1e-4)
    assert result.effective_dimension == pytest.approx(values.sum() ** 2 / (values @ values))
    error = ((result.reconstruction - result.excerpt) ** 2).mean(
        ["excerpt_time", "excerpt_channel"]
    )
    if not standardise:
        np.testing.assert_allclose(
            error, [values[k:].sum() / 6 for k in result.k.values], rtol=0.15
        )


@pytest.mark.parametrize("offset", [0, 3000])
def test_average_reference_leaves_nine_of_ten_components(offset):
    samples = (mixed(channels=10) + offset).astype(np.float32)
    samples -= samples.mean(axis=1, keepdims=True)
    result = analyse(samples)
    assert result.sizes["ic"] == result.sizes["pc"] == result["rank"] == 9
    rebuilt = sources_of(samples, result) @ result.ica_mixing.values.T + samples.mean(axis=0)
    np.testing.assert_allclose(rebuilt, samples, atol=1e-3 * samples.std())


def test_a_copied_channel_adds_no_component():
    samples = mixed(channels=4)
    assert analyse(np.column_stack([samples, 3 * samples[:, 0] + 1e5])).sizes["ic"] == 4


def test_ica_stopped_early_is_marked(tmp_path):
    save_artifact(analyse(mixed(), max_iterations=2), tmp_path / "components.nc")
    with xr.open_dataset(tmp_path / "components.nc") as saved:
        assert (saved.ica_converged, saved.ica_iterations) == (0, 2)
        assert "not converged" in saved.notes
        numeric = [v for v in saved.variables.values() if v.dtype.kind in "fiub"]
        assert all("units" in variable.attrs for variable in numeric)


@pytest.mark.parametrize("fault", ["flat", "missing", "bad"])
def test_a_faulty_channel_is_kept_out(fault):
    samples = mixed(channels=7)
    extra = {"flat": 0.1, "missing": np.nan, "bad": np.arange(len(samples))}[fault]
    recording = Recording.from_arrays(np.insert(samples, 2, extra, axis=1), RATE)
    result = compute_components(with_channel(recording, 2, bad=fault == "bad"))
    assert result.channel_used.values.tolist() == [index != 2 for index in range(8)]
    assert not result.ica_unmixing.sel(channel="ch2").any()
    assert "ch2" in result.notes
    np.testing.assert_allclose(
        result.ica_mixing.drop_sel(channel="ch2"), analyse(samples).ica_mixing, atol=1e-3
    )


def test_results_depend_on_neither_scale_nor_threads():
    samples = mixed(channels=24, count=60_000)
    first = analyse(samples)
    xr.testing.assert_identical(
        first, compute_components(Recording.from_arrays(samples, RATE), threads=2)
    )
    small = analyse(samples * 2.0**-30)
    np.testing.assert_allclose(small.ica_mixing * 2.0**30, first.ica_mixing, atol=1e-3)
    np.testing.assert_allclose(small.window_distance, first.window_distance, rtol=1e-4)


@pytest.mark.parametrize("shared", [0, 1, 3])
def test_counts_the_shared_sources_among_slow_channels(shared):
    rng = np.random.default_rng(shared)
    slow = scipy.signal.lfilter([1], [1, -0.98], rng.normal(size=(20_000, 12 + shared)), axis=0)
    samples = slow[:, :12] + slow[:, 12:] @ rng.choice([-1, 1], (shared, 12))
    assert analyse(samples, ica_components=2).n_above_null == shared


def test_a_window_outside_the_subspace_is_flagged():
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(25_000, 2)) @ rng.normal(size=(2, 8))
    samples += 0.1 * rng.normal(size=samples.shape)
    samples[10_000:10_250, 3] += rng.normal(size=250)
    result = analyse(samples)
    assert result.window_time[result.window_unusual].values.tolist() == [40.5]


def test_a_long_recording_is_sampled(monkeypatch):
    monkeypatch.setattr(covariance, "MOST_VALUES", 60_000)
    samples = mixed(count=50_000)
    result = analyse(list(samples.reshape(100, 500, 6)), ica_components=3)
    assert (result.share_used, result.sizes["ic"]) == (0.2, 3)
    np.testing.assert_allclose(result.correlation, np.corrcoef(samples.T), atol=0.05)


@pytest.mark.parametrize(
    ("shape", "rate_hz"),
    [
        ((1, 5, 2), 1),
        ((300, 3, 4), 100),
        ((300, 1, 3), 10),
        ((1, 900, 3), 192e3),
        ((1, 20, 40), 50),
    ],
)
def test_odd_shapes_work(shape, rate_hz):
    result = analyse(list(np.random.default_rng(0).laplace(size=shape)), rate_hz)
    assert result.pca_explained.sum() == pytest.approx(1)
    assert ("ica_mixing" in result) != ("skipped_ica" in result.attrs)


@pytest.mark.parametrize(
    "samples", [np.arange(99.0), np.ones((99, 3)), np.full((99, 3), np.nan), np.eye(2)]
)
def test_nothing_to_decompose_is_not_applicable(samples):
    with pytest.raises(NotApplicable):
        analyse(samples)


def bumps(times, at, width_s):
    return np.exp(-0.5 * ((times[:, None] - at) / width_s) ** 2).sum(axis=1)


@pytest.fixture(scope="module")
def scalp():
    """Brain sources and the four artefacts, each as it appears on eight channels."""
    rng = np.random.default_rng(0)
    times = np.arange(60 * RATE) / RATE
    beats = np.cumsum(rng.normal(0.85, 0.04, 72))
    parts = {
        "mains": np.outer(np.sin(2 * np.pi * 59.95 * times), rng.normal(size=8)),
        "heartbeat": np.outer(
            6 * bumps(times, beats, 0.012) + 2 * bumps(times, beats + 0.28, 0.04),
            rng.normal(size=8),
        ),
        "eye": np.outer(bumps(times, rng.uniform(0, 60, 14), 0.07), [20, 18, 6, 5, 2, 2, 1, 1]),
        "common reference": np.outer(rng.laplace(size=len(times)), np.ones(8)),
        "brain": rng.laplace(size=(len(times), 4)) @ rng.normal(size=(4, 8)),
    }
    names = ["Fp1", "Fp2", "F3", "F4", "C3", "C4", "O1", "O2"]
    return parts, Recording.from_arrays(sum(parts.values()), RATE, names=names, kind="field")


@pytest.mark.parametrize("label", ["mains", "heartbeat", "eye", "common reference"])
def test_each_artefact_is_labelled_and_removed(scalp, label):
    parts, recording = scalp
    result = compute_components(recording, ComponentsSettings(remove=label))
    assert result.ica_label[result.ica_removed].values.tolist() == [label]
    assert result.ica_evidence[result.ica_removed].item()
    taken = recording.segments[0].read() - cleaned(recording, result).segments[0].read()
    assert (taken - parts[label]).std(axis=0).mean() < 0.15 * parts[label].std(axis=0).mean()


def test_unnamed_channels_still_show_blinks_and_monitors_give_evidence(scalp):
    parts, recording = scalp
    samples = recording.segments[0].read()
    assert analyse(samples).ica_label.values.tolist().count("eye") == 1
    wider = np.column_stack([samples, parts["eye"][:, 0], parts["heartbeat"][:, 0]])
    monitored = with_channel(
        with_channel(Recording.from_arrays(wider, RATE), 8, role="eog"), 9, role="ecg"
    )
    result = compute_components(monitored)
    labels = result.ica_label.values
    assert result.ica_eog_r[labels == "eye"].item() > 0.95
    assert result.ica_ecg_r[labels == "heartbeat"].item() > 0.95
    assert result.ica_beat_rate[labels == "heartbeat"].item() == pytest.approx(1 / 0.85, rel=0.03)


def test_nothing_is_removed_by_default(scalp):
    assert cleaned(scalp[1], compute_components(scalp[1])) is scalp[1]


def test_removal_by_number_keeps_missing_samples_to_their_channel():
    rng = np.random.default_rng(0)
    samples = rng.laplace(size=(10_000, 3)) @ rng.normal(size=(3, 8))
    holed = samples.copy()
    holed[500:750, 2] = holed[2000:2010] = np.nan
    recording = Recording.from_arrays(holed, RATE)
    result = compute_components(recording, ComponentsSettings(remove=["1"]))
    expected = samples - np.outer(sources_of(samples, result)[:, 1], result.ica_mixing[:, 1])
    expected[np.isnan(holed)] = np.nan
    np.testing.assert_allclose(cleaned(recording, result).segments[0].read(), expected, atol=0.02)


def test_wrong_removals_are_errors():
    assert ComponentsSettings(remove=["Eye", "common_reference", 2]).remove == [
        "eye",
        "common reference",
        2,
    ]
    with pytest.raises(ValidationError, match="Did you mean 'eye'"):
        ComponentsSettings(remove="eyes")
    with pytest.raises(InputError, match="components 0 to 5"):
        analyse(mixed(), remove=6)


@pytest.mark.parametrize("seed", range(3))
def test_removing_eye_components_cuts_blinks_and_spares_alpha(data, seed):
    recording = read_recording(data / "eeglab-sample/eeglab_data.set")
    result = compute_components(recording, ComponentsSettings(remove="eye"), seed=seed)
    both = np.stack(
        [source.segments[0].read() for source in (recording, cleaned(recording, result))]
    )
    band = scipy.signal.butter(2, [1, 10], "bandpass", fs=128, output="sos")
    frontal = scipy.signal.sosfiltfilt(band, both[..., recording.names.index("FPz")])
    blinks = scipy.signal.find_peaks(frontal[0], 80, distance=64)[0]
    assert len(blinks) > 10
    assert np.abs(frontal[1, blinks]).mean() < 0.2 * frontal[0, blinks].mean()
    occipital = [recording.names.index(name) for name in ("O1", "Oz", "O2")]
    frequency, psd = scipy.signal.welch(both[..., occipital], 128, axis=1)
    before, after = psd[:, (frequency >= 8) & (frequency <= 13)].mean(axis=(1, 2))
    assert after == pytest.approx(before, rel=0.1)


def test_the_foetal_heart_is_a_component(data):
    samples = np.loadtxt(data / "daisy-foetal-ecg/foetal_ecg.dat")[:, 1:]
    result = analyse(samples)
    hearts = result.ica_label.values == "heartbeat"
    squares = sources_of(samples, result)[:, hearts].T ** 2
    periods = [
        75 + np.correlate(s - s.mean(), s, "full")[len(s) + 74 :][:150].argmax() for s in squares
    ]
    rates = result.ica_beat_rate.values[hearts]
    np.testing.assert_allclose(rates, RATE / np.array(periods), rtol=0.05)
    assert ((rates > 2.1) & (rates < 2.4)).any()
    assert (rates < 1.5).any()
