from dataclasses import replace

import numpy as np
import pytest

from tracemill.core.recording import Recording, Scale
from tracemill.io.read_session import analysed, read_recording
from tracemill.settings.preprocess import PreprocessSettings
from tracemill.signal.preprocess import preprocess


def assess(values, rate_hz=1000, kind="field", scale=None, **settings):
    recording = Recording.from_arrays(values, rate_hz, kind=kind)
    if scale:
        recording = replace(recording, segments=(replace(recording.segments[0], scale=scale),))
    return preprocess(recording, PreprocessSettings(**settings))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def stretches(result):
    columns = (result[f"stretch_{name}"].values for name in ("kind", "channel", "start", "stop"))
    return [
        (kind, at, round(start), round(stop))
        for kind, at, start, stop in zip(*columns, strict=True)
    ]


def test_each_kind_of_bad_channel_is_named_with_its_evidence():
    values = noise(20_000, 12)
    values[:, 0], values[:, 1], values[5000:, 2] = 3, np.nan, 0
    values[:, 3:5] *= [10, 1e-3]
    values[:, 5] = values[:, 5].clip(-1.5, 1.5)
    values[:, 6] += 90 * np.sin(2 * np.pi * 50 * np.arange(20_000) / 1000 + 1)
    result = assess(values)
    faults = ["flat", "missing", "flat", "noisy", "flat", "clipped", "noisy"]
    assert result.channel_status.values.tolist() == faults + ["good"] * 5
    assert np.flatnonzero(result.channel_bad).tolist() == [0, 1, 2, 3, 4, 6]
    assert (result.channel_evidence != "").values.tolist() == [True] * 7 + [False] * 5
    assert result.noise_ratio[3] == pytest.approx(10, rel=0.1)
    assert result.clipped_share[5] == pytest.approx(0.1336, rel=0.05)
    np.testing.assert_allclose([result.noise[7:], result.amplitude[7:]], 1, rtol=0.05)


def test_the_user_has_the_last_word():
    result = assess(noise(4000, 5) * [30, 1, 1, 1, 1], good_channels="ch0", bad_channels="ch1")
    assert result.channel_bad.values.tolist() == [0, 1, 0, 0, 0]


def test_stretches_are_found_where_they_are():
    values = noise(60_000, 4)
    values[10_000:12_000, 0], values[20_000:23_000, 1] = np.nan, 0.5
    values[30_000:31_000, 2] *= 30
    values[40_000:42_000, 3] = (6 * np.sin(np.arange(2000) / 9)).clip(-5, 5)
    result = assess(values)
    assert stretches(result) == [
        ("missing", 0, 10, 12),
        ("flat", 1, 20, 23),
        ("noisy", 2, 30, 31),
        ("clipped", 3, 40, 42),
    ]
    assert not result.channel_bad.any()
    assert result.stretch_evidence[2] == pytest.approx(30, rel=0.4)


@pytest.mark.parametrize("seed", range(4))
def test_large_frequent_spikes_are_no_fault(seed):
    values = noise(150_000, 8, seed=seed)
    train = np.random.default_rng(seed).random(150_000) < 100 / 30_000
    values[:, 3] += np.convolve(train, -60 * np.sin(np.linspace(0, 2 * np.pi, 45)), "same")
    result = assess(values, 30_000, "spikes")
    assert (result.channel_status == "good").all()
    assert result.n_stretches == 0


def test_a_loud_channel_that_shares_its_signal_is_good():
    values = noise(9000, 1) * [1, 1, 1, 1, 12] + 0.3 * noise(9000, 5, seed=1)
    assert not assess(values).channel_bad.any()


def test_a_fast_rhythm_is_not_noise():
    values = np.sin(2 * np.pi * np.outer(np.arange(9000) / 1000, [3, 5, 10, 40, 200]))
    assert (assess(values).channel_status == "good").all()


def test_silence_and_sensors_of_any_scale_are_good():
    click = np.pad(noise(50), (7000, 950))
    thermometer = np.rint(np.linspace(20, 23, 8000))
    rectified = noise(8000).clip(0)
    values = np.column_stack([click, thermometer, rectified, noise(8000, 3) * [1e-4, 1, 1e5]])
    result = assess(values, 100, "generic")
    assert (result.channel_status == "good").all()
    assert result.usable_share == 1


def test_padding_that_all_channels_share_makes_none_bad():
    result = assess(np.pad(noise(3000, 4), ((0, 7000), (0, 0))))
    assert not result.channel_bad.any()
    assert result.usable_share == pytest.approx(0.3, abs=0.02)


def test_a_flat_channel_stays_exactly_flat_through_resampling():
    values = (100 * noise(60_000, 3) + 32_768).astype(np.uint16)
    values[:, 1] = 32_771
    result = assess(values, 29_997.17, scale=Scale.uniform(3, 0.195, 32_768))
    assert np.unique(result.signal[:, 1]) == pytest.approx([3 * 0.195])


@pytest.mark.parametrize("gain", [0.5, -0.5])
def test_converter_range_and_bits(gain):
    codes = np.rint(noise(50_000, 2) * [100, 1000]).clip(-2048, 2047).astype(np.int16) * 16
    limits = np.array([[-32_768.0] * 2, [32_752.0] * 2])
    result = assess(codes, scale=replace(Scale.uniform(2, gain), limits=limits))
    levels = np.ptp(codes.astype(int), axis=0) / 16 + 1
    np.testing.assert_allclose(result.channel_bits, np.log2(levels))
    np.testing.assert_allclose(result.converter_max, (gain * limits).max())
    np.testing.assert_allclose(result.raw_min, (gain * codes).min(axis=0))
    assert result.converter_bits == pytest.approx(16, abs=0.01)
    np.testing.assert_allclose(result.clipped_share, [0, 0.0405], atol=0.003)


def test_the_rounded_peaks_of_a_slow_sine_are_not_clipped():
    wave = np.rint(1000 * np.sin(2 * np.pi * 3 * np.arange(90_000) / 30_000)).astype(np.int16)
    assert assess(wave, 30_000).n_stretches == 0


@pytest.mark.parametrize(("mains", "rate_hz"), [(50, 250), (60, 128), (60, 30_000)])
def test_mains_frequency_and_strength(mains, rate_hz):
    time = np.arange(20 * rate_hz) / rate_hz
    values = noise(len(time), 2) + 2 * np.sin(2 * np.pi * (mains + 0.07) * time)[:, None]
    result = assess(values, rate_hz, notch_hz=[mains])
    assert result.mains_hz == mains
    assert result.mains_rms == pytest.approx(2**0.5, rel=0.05)
    assert result.mains_db > 20
    assert result.mains_after_db < max(1, result.mains_db - 40)


@pytest.mark.parametrize("seed", range(8))
def test_no_mains_is_found_in_noise(seed):
    result = assess(noise(2000 * (seed + 1), seed=seed).cumsum())
    assert "mains_hz" not in result
    assert "No line" in result.attrs["skipped_mains"]


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("eegmmidb/S001/S001R06.edf", {}),
        ("eegmmidb/S002/S002R01.edf", {}),
        ("eegmmidb/S003/S003R02.edf", {}),
        ("eeglab-sample/eeglab_data.set", {}),
        ("daisy-foetal-ecg/foetal_ecg.dat", {"kind": "field"}),
        ("muse-mental-state/subjectb-relaxed-2.csv", {}),
        ("locust-tetrode/locust_trial_01.raw", {"rate_hz": 15e3, "channels": 4, "dtype": "int16"}),
        ("formats/spikeglx-np2", {}),
        ("formats/openbci/OpenBCI_GUI-v6-blinks-jawClench-alpha.txt", {}),
        ("esc10/005 - Clock tick/2-119748-A.ogg", {}),
        ("hydraulic/SE.txt", {"rate_hz": 1, "layout": "trial,time"}),
    ],
)
def test_ordinary_real_recordings_keep_every_channel(data, name, columns):
    recording = analysed(read_recording(data / name, **columns))
    result = preprocess(recording)
    stated = ["marked" if channel.bad else "good" for channel in recording.channels]
    assert result.channel_status.values.tolist() == stated
    assert stated.count("marked") == ("spikeglx" in name)  # the probe's reference site
    assert result.usable_share > 0.95


def test_a_real_loose_electrode_is_found(data):
    """In this run Cp6 swings by 500 µV, five times as much as its neighbours and unlike them."""
    result = preprocess(analysed(read_recording(data / "eegmmidb/S003/S003R01.edf")))
    assert result.channel[result.channel_status != "good"].values.tolist() == ["Cp6."]
