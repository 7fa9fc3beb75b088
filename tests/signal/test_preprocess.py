from dataclasses import replace

import mne
import numpy as np
import pytest
import scipy.io
import scipy.signal
import xarray as xr
from pydantic import ValidationError

from tracemill.core.recording import Recording
from tracemill.errors import InputError, NotApplicable
from tracemill.quality.assess import assess_quality
from tracemill.quality.bad_channels import PIECES
from tracemill.settings.preprocess import PreprocessSettings
from tracemill.signal import streaming
from tracemill.signal.preprocess import as_recording, preprocess


def run(values, rate=1000, kind="field", threads=1, **settings):
    recording = Recording.from_arrays(values, rate, kind=kind)
    return preprocess(recording, PreprocessSettings(**settings), threads=threads)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def sines(frequencies, rate_hz, seconds):
    return np.sin(2 * np.pi * np.outer(np.arange(round(seconds * rate_hz)) / rate_hz, frequencies))


def settled(result):
    edge = int(result.segment_edge[0])
    return result.signal[edge:-edge]


def amplitude(result):
    return settled(result).std("time").values * 2**0.5


@pytest.mark.parametrize(
    ("kind", "raw_hz", "rate_hz"),
    [("spikes", 30_000, 1000), ("field", 2048, 1000), ("field", 160, 160), ("generic", 8000, 8000)],
)
def test_default_rate_follows_the_kind(kind, raw_hz, rate_hz):
    result = run(noise(raw_hz, 2), raw_hz, kind)
    assert result.attrs["rate_hz"] == result.sizes["time"] == rate_hz


def test_by_default_nothing_is_filtered():
    values = noise(500, 3).astype(np.float32) + 9
    result = run(values)
    np.testing.assert_array_equal(result.signal, values)
    assert "response_db" not in result
    assert result.edge_share == 0


@pytest.mark.parametrize("raw_hz", [30_000, 29_997.17, 30_003, 24_414.0625])
def test_downsampling_removes_900_hz_and_leaves_10_hz_in_place(raw_hz):
    result = run(sines([10, 900], raw_hz, 2).sum(axis=1), raw_hz, "spikes")
    signal = settled(result)
    assert result.attrs["rate_hz"] == 1000
    np.testing.assert_allclose(signal[:, 0], np.sin(2 * np.pi * 10 * signal.time), atol=1e-4)
    assert 400 < result.cutoff_hz.item() < 500
    assert result.response_db.sel(response_frequency=slice(500, None)).max() < -80


@pytest.mark.parametrize("order", [2, 5])
@pytest.mark.parametrize(
    ("settings", "kind", "edges"),
    [
        ({"lowpass_hz": 40}, "lowpass", 40),
        ({"highpass_hz": 2}, "highpass", 2),
        ({"highpass_hz": 8, "lowpass_hz": 30}, "bandpass", [8, 30]),
        ({"bandstop_hz": [45, 55]}, "bandstop", [45, 55]),
    ],
)
def test_butterworth_equals_scipy(settings, kind, edges, order):
    values = noise(20_000, 2)
    sos = scipy.signal.butter(order, edges, kind, fs=1000, output="sos")
    expected = scipy.signal.sosfiltfilt(sos, values, axis=0)[5000:-5000]
    result = run(values, order=order, **settings)
    np.testing.assert_allclose(result.signal[5000:-5000], expected, atol=1e-5)
    _, response = scipy.signal.sosfreqz(sos, result.cutoff_hz.values, fs=1000)
    assert len(response) == np.size(edges)
    np.testing.assert_allclose(abs(response) ** 2, 0.5**0.5, atol=1e-3)


def test_butterworth_equals_mne():
    values = noise(20_000, 2)
    expected = mne.filter.filter_data(values.T, 1000, 8, 30, method="iir", verbose=False).T
    result = run(values, highpass_hz=8, lowpass_hz=30)
    np.testing.assert_allclose(result.signal[3000:-3000], expected[3000:-3000], atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "gains"),
    [
        ({"highpass_hz": 8}, [0, 0.5, 1, 1, 1]),
        ({"lowpass_hz": 40}, [1, 1, 1, 0.5, 0]),
        ({"highpass_hz": 8, "lowpass_hz": 40}, [0, 0.5, 1, 0.5, 0]),
        ({"bandstop_hz": [8, 40]}, [1, 0.5, 0, 0.5, 1]),
    ],
)
def test_fir_is_sharp_and_has_no_delay(settings, gains):
    frequencies = [6.5, 8, 20, 40, 46]
    values = sines(frequencies, 1000, 10)
    result = run(values, design="fir", **settings)
    np.testing.assert_allclose(result.signal[2000:-2000], (values * gains)[2000:-2000], atol=2e-4)
    stored = 10 ** (result.response_db.interp(response_frequency=frequencies) / 20)
    np.testing.assert_allclose(stored, gains, atol=2e-3)


def test_notch_removes_its_harmonics_as_far_as_asked():
    values = sines([50, 100, 150, 200, 75], 1000, 20)
    result = run(values, notch_hz=[50], notch_harmonics=3)
    np.testing.assert_allclose(amplitude(result), [0, 0, 0, 1, 1], atol=5e-3)
    every = run(values, notch_hz=[50], notch_harmonics=99)
    assert every.sizes["cutoff"] == 2 * 9


@pytest.mark.parametrize("seconds", [0.2, 1, 2.013, 30])
def test_a_notch_does_not_ring_at_the_ends(seconds):
    wanted = sines([3], 1000, seconds)[:, 0]
    hum = 10 * np.cos(2 * np.pi * np.outer(np.arange(len(wanted)) / 1000, [50, 100]) + 1).sum(
        axis=1
    )
    result = run(wanted + hum, notch_hz=[50], notch_harmonics=2)
    np.testing.assert_allclose(result.signal[:, 0], wanted, atol=0.0025 * hum.max())


def test_notch_is_as_wide_as_its_quality_factor_says():
    values = noise(20_000)
    expected = scipy.signal.filtfilt(*scipy.signal.iirnotch(60, 10, 1000), values)
    result = run(values, notch_hz=[60], notch_quality=10)
    np.testing.assert_allclose(result.signal[2000:-2000, 0], expected[2000:-2000], atol=1e-5)


@pytest.mark.parametrize(("raw_hz", "rate_hz"), [(30_000, 1000), (10_000, 10_000)])
def test_a_cut_off_of_a_tenth_of_a_hertz_is_accurate(raw_hz, rate_hz):
    frequencies = np.array([0.05, 0.1, 1])
    gains = 1 / (1 + (0.1 / frequencies) ** 4)
    values = sines(frequencies, raw_hz, 80).sum(axis=1) + 1000
    signal = run(values, raw_hz, rate_hz=rate_hz, highpass_hz=0.1, order=2).signal[:, 0]
    middle = slice(25 * rate_hz, 55 * rate_hz)
    expected = sines(frequencies, rate_hz, 80) @ gains
    np.testing.assert_allclose(signal[middle], expected[middle], atol=1e-3)


@pytest.mark.parametrize("design", ["butterworth", "fir"])
def test_chunks_and_threads_change_nothing(design, monkeypatch):
    spectrum = np.fft.rfft(noise(180_000, 6), axis=0) / np.sqrt(np.arange(1, 90_002))[:, None]
    pink = np.fft.irfft(spectrum, axis=0)
    pink[70_000:72_000, 1] = np.nan
    settings = {
        "highpass_hz": 0.5,
        "lowpass_hz": 300,
        "design": design,
        "reference": "mean",
        "notch_hz": [50],
    }
    whole = run(pink, 2000, **settings)
    monkeypatch.setattr(streaming, "MARGINS_PER_CHUNK", 1)
    monkeypatch.setattr(streaming, "LARGEST_BLOCK", 1)
    monkeypatch.setattr(streaming, "CHUNK_VALUES", 1)
    for seconds, threads in ((1, 2), (7.3, 1)):
        monkeypatch.setattr("tracemill.numerics.chunks.CHUNK_VALUES", round(seconds * 2000 * 6))
        pieces = run(pink, 2000, threads=threads, **settings)
        np.testing.assert_allclose(
            pieces.signal, whole.signal, atol=1e-4 * float(whole.signal.std())
        )
        for name in ("overview_max", "noise", "missing_share", "stretch_start", "raw_excerpt"):
            xr.testing.assert_equal(pieces[name], whole[name])


def test_int16_does_not_overflow():
    square = np.where(np.arange(30_000) // 30 % 2, 30_000, -30_000)
    settings = {"kind": "generic", "highpass_hz": 300, "lowpass_hz": 6000}
    result = run(square.astype(np.int16), 30_000, **settings).signal
    np.testing.assert_array_equal(result, run(square.astype(float), 30_000, **settings).signal)
    assert result.max() > 32_767


@pytest.mark.parametrize("centre", [32_768, 2048])
@pytest.mark.parametrize("design", ["butterworth", "fir"])
def test_an_offset_causes_no_transient(centre, design):
    values = np.rint(100 * noise(100_000, 2))
    shifted = run((values + centre).astype(np.uint16), 5000, highpass_hz=1, design=design)
    centred = run(values, 5000, highpass_hz=1, design=design)
    np.testing.assert_allclose(shifted.signal, centred.signal, atol=0.05)


def test_nothing_rings_across_a_pause():
    wave = sines([10], 2000, 10)
    joined = Recording.from_arrays([wave, wave + 500], 2000, kind="field")
    later = replace(joined.segments[1], start_s=15.0, take=0)
    paused = replace(joined, segments=(joined.segments[0], later))
    result = preprocess(paused, PreprocessSettings(highpass_hz=1))
    first, second = (part for _, part in result.signal.groupby("segment"))
    assert second.time[0] == 15
    assert (result.gap_start.item(), result.gap_stop.item()) == (10, 15)
    np.testing.assert_allclose(second, first, atol=1e-3)
    assert abs(second).max() < 1.3


@pytest.mark.parametrize("settings", [{"highpass_hz": 1}, {"notch_hz": [50]}, {"rate_hz": 100}])
def test_beyond_the_marked_edge_the_ends_no_longer_matter(settings):
    values = noise(40_000) + sines([0.7, 50.1], 1000, 40).sum(axis=1)
    part, whole = settled(run(values[10_000:30_000], **settings)), run(values, **settings).signal
    expected = whole.sel(time=part.time.values + 10, method="nearest")
    assert len(part) > 0.3 * len(whole)
    np.testing.assert_allclose(part, expected, atol=0.01 * values.std())


@pytest.mark.parametrize("lost", [np.nan, np.inf])
@pytest.mark.parametrize("raw_hz", [1000, 4000])
def test_a_missing_second_stays_in_its_channel(raw_hz, lost):
    values = noise(20 * raw_hz, 3)
    clean = run(values, raw_hz, highpass_hz=5)
    values[9 * raw_hz : 10 * raw_hz, 1] = lost
    result = run(values, raw_hz, highpass_hz=5)
    np.testing.assert_allclose(result.signal[:, ::2], clean.signal[:, ::2], atol=1e-6)
    missing = result.time[np.isnan(result.signal[:, 1])]
    np.testing.assert_allclose([missing[0], missing[-1]], [9, 10], atol=1.1e-3)
    np.testing.assert_allclose(result.missing_share, [0, 0.05, 0])
    assert np.isfinite(result.psd_after).all()
    assert not result.channel_bad.any()


@pytest.mark.parametrize(("choice", "average"), [("mean", np.mean), ("median", np.median)])
def test_flat_and_noisy_channels_stay_out_of_the_reference(choice, average):
    values = noise(4000, 8) * [1, 1, 0, 1, 1, 30, 1, 1]
    expected = values - average(np.delete(values, [2, 5], axis=1), axis=1, keepdims=True)
    expected[:, 2] = 0
    np.testing.assert_allclose(run(values, reference=choice).signal, expected, atol=2e-5)


def test_chosen_channels_are_the_reference_of_neural_channels_only():
    values = noise(1000, 4) * [1, 0, 1, 1]
    recording = Recording.from_arrays(values, 250, names=["M1", "M2", "Cz", "EOG"], kind="field")
    channels = (*recording.channels[:3], replace(recording.channels[3], role="eog"))
    settings = PreprocessSettings(reference=["M1", "M2"], good_channels=["M2"])
    result = preprocess(replace(recording, channels=channels), settings)
    np.testing.assert_allclose(
        result.signal, values - values[:, :1] * [0.5, 0.5, 0.5, 0], atol=1e-6
    )
    assert not result.channel_bad.any()


def test_losing_a_channel_with_an_offset_puts_no_step_in_the_reference():
    values = noise(9000, 4) + np.array([0, 0, 0, 4000])
    values[3000:4000, 3] = np.nan
    signal = run(values, reference="mean").signal
    assert abs(signal[3000:4000, 0].mean() - signal[:3000, 0].mean()) < 0.2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lowpass_hz": 500}, "lowpass_hz is 500 Hz, at or above the Nyquist.*rate_hz above 1000"),
        ({"highpass_hz": 3000}, "Nyquist.*remove it.$"),
        ({"notch_hz": [60], "rate_hz": 100}, "notch_hz.*Nyquist"),
        ({"highpass_hz": 1e-9}, "too low"),
        ({"reference": "ch11"}, "Did you mean 'ch1'"),
        ({"reference": "meen"}, "Did you mean 'mean'"),
        ({"bad_channels": ["Cz"]}, "bad_channels: there is no channel 'Cz'"),
        ({"reference": "mean", "bad_channels": ["ch0"]}, "only good channel"),
        ({"reference": "ch0", "bad_channels": ["ch0"]}, "a bad channel"),
    ],
)
def test_settings_that_do_not_fit_the_recording_say_why(settings, message):
    with pytest.raises(InputError, match=message):
        run(noise(4000, 2), 2000, **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"highpass_hz": 30, "lowpass_hz": 8},
        {"bandstop_hz": [55, 45]},
        {"bad_channels": ["a"], "good_channels": ["a"]},
    ],
)
def test_settings_that_contradict_each_other_are_refused(settings):
    with pytest.raises(ValidationError):
        PreprocessSettings(**settings)


@pytest.mark.parametrize("scale", [1e-12, 1e9])
def test_results_do_not_depend_on_the_scale(scale):
    values = (noise(20_000, 5) + sines([50], 2000, 10) / 3) * [1, 1, 1, 0, 1]
    values[:, 0] += 20 * noise(20_000, seed=1)
    plain, scaled = (run(values * factor, 2000, highpass_hz=1) for factor in (1, scale))
    np.testing.assert_allclose(scaled.signal / scale, plain.signal, atol=1e-4)
    xr.testing.assert_equal(scaled.channel_status, plain.channel_status)
    np.testing.assert_allclose(scaled.mains_db, plain.mains_db, atol=1e-3)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(40))
def test_awkward_recordings_all_run(seed):
    random = np.random.default_rng(seed)
    rate, channels = random.choice([1, 173.61, 2500, 192_000]), random.choice([1, 2, 9])
    takes = [noise(n, channels) for n in [*random.choice([0, 1, 2, 5, 40, 700], 3), seed % 7 + 1]]
    for take in takes:
        take[random.integers(3) :, random.integers(channels)] = random.choice(
            [np.nan, np.inf, 0, 3]
        )
    options = {
        "lowpass_hz": min(rate, 1000) / 5,
        "design": "fir",
        "notch_hz": [min(rate, 1000) / 7],
        "rate_hz": min(rate, 1000) * 1.3,
    }
    settings = {key: value for key, value in options.items() if random.random() < 0.5}
    result = run(takes, rate, random.choice(["field", "generic"]), **settings)
    assert (np.diff(result.time) > 0).all()
    assert not np.isinf(result.signal).any()
    pieces = [segment.read() for segment in as_recording(result).segments]
    np.testing.assert_array_equal(np.concatenate(pieces), result.signal)


def test_no_samples_is_not_applicable():
    with pytest.raises(NotApplicable):
        run(np.empty((0, 2)))


def test_a_cut_dataset_is_not_taken_for_the_whole():
    with pytest.raises(InputError, match="cut"):
        as_recording(run(noise(100, 2)).isel(time=slice(50)))


def test_raw_samples_are_read_in_order_once_to_judge_and_once_to_filter():
    values, reads = noise(900_000, 4), []
    recording = Recording.from_arrays(values, 30_000, kind="spikes")

    def load(start, stop):
        reads.append((start, stop))
        return values[start:stop]

    counted = replace(recording, segments=(replace(recording.segments[0], load=load),))
    quality = assess_quality(counted)
    sample, whole = reads[:PIECES], reads[PIECES:]
    assert (sample, whole) == (sorted(sample), sorted(whole))
    assert sum(stop - start for start, stop in whole) < 1.01 * len(values)
    reads.clear()
    preprocess(counted, PreprocessSettings(highpass_hz=1, reference="median"), quality)
    assert reads == sorted(reads)
    assert sum(stop - start for start, stop in reads) < 1.01 * len(values)


def test_spectra_and_excerpts_show_before_and_after():
    result = run(3 * noise(200_000, 2), 4000, lowpass_hz=100)
    level = 2 * 9 / 4000
    assert result.psd_before[5:].mean() == pytest.approx(level, rel=0.02)
    assert result.psd_after.sel(frequency_after=slice(2, 60)).mean() == pytest.approx(level, 0.05)
    assert result.psd_after.sel(frequency_after=slice(250, None)).max() < 1e-6 * level
    np.testing.assert_array_equal(
        result.processed_excerpt, result.signal.sel(time=result.processed_time)
    )
    assert abs(result.raw_time[0] - result.processed_time[0]) <= 1e-3


def test_a_notch_removes_the_mains_from_real_eeg(data):
    eeg = scipy.io.loadmat(data / "kramer" / "03_EEG-1.mat")["EEG"].ravel()
    before, after = run(eeg), run(eeg, notch_hz=[60])
    assert before.mains_hz == 60
    assert before.mains_after_db > 30
    assert after.mains_after_db < 6


def test_an_absurd_rate_is_refused():
    with pytest.raises(InputError, match="over 1,000 times"):
        run(noise(100, 2), rate_hz=1e9)
