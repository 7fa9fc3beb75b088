"""Faults in gain, rate and time that users of other readers report."""

import numpy as np
import pytest
import soundfile
from recording_files import samples, session, write_edf, write_ncs, write_nwb

from tracemill.io.annotations.events import read_events
from tracemill.io.read_session import analysed, read_recording
from tracemill.settings.preprocess import PreprocessSettings
from tracemill.signal.preprocess import preprocess

SINE = np.sin(2 * np.pi * 8 * np.arange(2560) / 256)


def records(values, length=256):
    return np.rint(values).reshape(-1, length)


@pytest.mark.parametrize(
    ("unit", "full_scale"), [("V", 1e-4), ("mV", 0.1), ("uV", 100), ("µV", 100), ("uV", -100)]
)
def test_a_sine_reads_the_same_in_any_voltage_unit_and_polarity(tmp_path, unit, full_scale):
    stored = records(32767 * np.sign(full_scale) * SINE)
    path = write_edf(tmp_path / "a.edf", [("Cz", unit, (-full_scale, full_scale), stored)])
    recording = read_recording(path)
    assert recording.unit == "µV"
    assert np.sqrt(np.mean(samples(recording) ** 2)) == pytest.approx(70.71, abs=0.01)
    np.testing.assert_allclose(samples(recording)[:, 0], 100 * SINE, atol=0.01)


def test_a_blank_unit_stays_unknown(tmp_path):
    path = write_edf(tmp_path / "a.edf", [("Cz", "", (-5, 5), records(32767 * SINE))])
    recording = read_recording(path)
    assert recording.unit == "unknown"
    assert samples(recording).max() == pytest.approx(5)
    assert any("unknown" in note for note in recording.notes)


@pytest.mark.parametrize(
    ("centre", "offset"), [(32768, 32768), (32768, 0), (2048, 2048), (2048, 0)]
)
def test_an_unsigned_centre_neither_wraps_nor_rings(tmp_path, centre, offset):
    wave = np.rint(1000 * SINE)
    (wave + centre).astype("uint16").tofile(tmp_path / "a.dat")
    wave.astype("int16").tofile(tmp_path / "b.dat")
    described = {"rate_hz": 256, "channels": 1}
    shifted = read_recording(tmp_path / "a.dat", dtype="uint16", offset=offset, **described)
    centred = read_recording(tmp_path / "b.dat", dtype="int16", **described)
    np.testing.assert_array_equal(samples(shifted)[:, 0], wave + centre - offset)
    settings = PreprocessSettings(highpass_hz=1)
    filtered = [preprocess(one, settings)["signal"].values for one in (shifted, centred)]
    np.testing.assert_allclose(*filtered, atol=0.5)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT"])
def test_a_tone_has_one_level_at_every_bit_depth(tmp_path, subtype):
    tone = 10 ** (-10 / 20) * np.sin(2 * np.pi * 441 * np.arange(8000) / 8000)
    soundfile.write(tmp_path / "a.wav", tone, 8000, subtype)
    level = 20 * np.log10(np.sqrt(2) * samples(read_recording(tmp_path / "a.wav")).std())
    assert level == pytest.approx(-10, abs=0.02)


def test_mixed_rates_are_streams(tmp_path):
    slow = records(1000 * SINE[::8], 32)
    span = (-32767, 32767)
    signals = [("Slow", "uV", span, slow), ("Cz", "uV", span, records(1000 * SINE))]
    path = write_edf(tmp_path / "a.edf", signals)
    default = read_recording(path)
    assert (default.names, default.rate_hz) == (["Cz"], 256)
    assert "'256 Hz'" in default.notes[0] and "'32 Hz'" in default.notes[0]
    for stream in ("32 Hz", "32", "slow"):
        other = read_recording(path, stream=stream)
        assert other.rate_hz == 32
        np.testing.assert_array_equal(samples(other)[:, 0], slow.ravel())


def test_a_pause_keeps_its_length_and_nothing_rings(tmp_path):
    stored = records(np.repeat([0, 10000], 2560))
    onsets = [*range(10), *range(15, 25)]
    path = write_edf(tmp_path / "a.edf", [("Cz", "uV", (-32767, 32767), stored)], onsets)
    recording = read_recording(path)
    assert [(s.start_s, s.take) for s in recording.segments] == [(0, 0), (15, 0)]
    filtered = preprocess(recording, PreprocessSettings(highpass_hz=1))
    assert filtered["time"].values[2560] == 15
    assert np.abs(filtered["signal"].values).max() < 0.1


@pytest.mark.parametrize("rate_hz", [1000, 30000])
def test_slips_are_a_stated_error_and_only_the_gap_splits(tmp_path, rate_hz):
    count = 30 * rate_hz
    jumps = np.zeros(count)
    jumps[np.random.default_rng(0).choice(count // 2, 100, replace=False) + 1] = 1e-4
    jumps[2 * count // 3] = 3
    stamps = np.arange(count) / rate_hz + np.cumsum(jumps)
    path = write_nwb(tmp_path / "a.nwb", np.zeros((count, 1), "int16"), timestamps=stamps)
    recording = read_recording(path)
    assert [s.n_samples for s in recording.segments] == [2 * count // 3, count // 3]
    assert recording.segments[1].start_s == pytest.approx(23.01)
    assert any("Timing error" in note for note in recording.notes)


def test_stamps_overrule_the_header_so_that_a_late_event_lands_on_its_sample(tmp_path):
    true_hz, n_records = 29997.17, 4000
    times_us = 5e9 + np.rint(np.arange(n_records) * 512e6 / true_hz)
    path = write_ncs(tmp_path / "CSC1.ncs", np.zeros(512 * n_records), times_us, 30000)
    recording = read_recording(path)
    assert len(recording.segments) == 1
    assert abs(3600 * recording.rate_hz - 3600 * true_hz) < 1
    assert any("29997.17 Hz, not the stated 30000" in note for note in recording.notes)


@pytest.mark.parametrize("extra", ["SYNC", "ADC1", "AUX"])
def test_a_side_channel_changes_nothing_and_its_edges_are_events(tmp_path, extra):
    noise = np.random.default_rng(0).normal(0, 100, (4, 2560))
    electrodes = [(f"E{i}", "uV", (-500, 500), records(x)) for i, x in enumerate(noise)]
    line = np.zeros(2560)
    line[256:384] = line[1280:1344] = 32767
    plain = read_recording(write_edf(tmp_path / "a.edf", electrodes))
    path = write_edf(tmp_path / "b.edf", [*electrodes, (extra, "V", (-5, 5), records(line))])
    rows, recording = session({"path": path})
    settings = PreprocessSettings(reference="mean")
    results = [preprocess(one, settings) for one in (analysed(recording), plain)]
    assert results[0]["signal"].equals(results[1]["signal"])
    events = read_events(rows, recording)
    expected = [[1, 5], [0.5, 0.25]] if extra == "SYNC" else [[], []]
    assert [events["onset"].values.tolist(), events["duration"].values.tolist()] == expected
