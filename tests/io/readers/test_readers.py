"""Each reader, on files that the test writes."""

import os

import edfio
import h5py
import mne
import numpy as np
import pytest
import scipy.io
import soundfile
import xarray as xr
from neo.rawio import openephysrawio
from recording_files import (
    samples,
    session,
    write_edf,
    write_ncs,
    write_nsx,
    write_nwb,
    write_open_ephys,
)

from tracemill.core.recording import Event
from tracemill.errors import InputError
from tracemill.io.annotations.events import read_events
from tracemill.io.discovery.suffixes import READER_OF_SUFFIX
from tracemill.io.read_session import analysed, read_recording

RNG = np.random.default_rng(0)
WIDE = RNG.integers(-999, 999, (40000, 4)).astype(float)


def save_v73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            dataset = file.create_dataset(name, data=np.atleast_2d(array).T, compression="gzip")
            dataset.attrs["MATLAB_class"] = np.bytes_("double")


SAVERS = {
    "c.npy": lambda path, array: np.save(path, np.ascontiguousarray(array)),
    "f.npy": lambda path, array: np.save(path, np.asfortranarray(array, ">f4")),
    "a.npz": lambda path, array: np.savez_compressed(path, x=array, note="text"),
    "a.mat": lambda path, array: scipy.io.savemat(path, {"x": array, "who": "me"}),
    "struct.mat": lambda path, array: scipy.io.savemat(path, {"s": {"x": array, "who": "me"}}),
    "v73.mat": lambda path, array: save_v73(path, x=array),
}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize(
    "layout", ["time,channel", "channel,time", "trial,time,channel", "channel,time,trial"]
)
def test_arrays_in_any_container_and_layout(tmp_path, name, layout):
    trials = WIDE.reshape(2 if "trial" in layout else 1, -1, 4)
    axes = [("trial", "time", "channel").index(axis) for axis in layout.split(",")]
    stored = trials.transpose(axes) if len(axes) == 3 else trials[0].transpose(np.subtract(axes, 1))
    SAVERS[name](tmp_path / name, stored)
    recording = read_recording(tmp_path / name, rate_hz=100, layout=layout)
    assert recording.names == ["ch0", "ch1", "ch2", "ch3"]
    assert [segment.take for segment in recording.segments] == list(range(len(trials)))
    np.testing.assert_array_equal(samples(recording), WIDE)
    np.testing.assert_array_equal(recording.segments[-1].read(7, 19), trials[-1, 7:19])


def test_unclear_axes_and_arrays_are_not_guessed(tmp_path):
    scipy.io.savemat(
        tmp_path / "a.mat", {"a": np.ones((10, 500)), "b": np.ones((10, 500)), "dt": 1}
    )
    with pytest.raises(InputError, match=r"several arrays: a \(10 x 500\), b"):
        read_recording(tmp_path / "a.mat")
    with pytest.raises(InputError, match="Set `layout`"):
        read_recording(f"{tmp_path}/a.mat:a")
    with pytest.raises(InputError, match="Fill `rate_hz`"):
        read_recording(tmp_path / "a.mat", variable="a,b", layout="trial,time")


def test_a_stated_rate_is_used_and_an_override_is_noted(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"rec": {"lfp": WIDE[:, 0], "Fs": 1250}})
    assert read_recording(tmp_path / "a.mat").rate_hz == 1250
    overridden = read_recording(tmp_path / "a.mat", rate_hz=1000)
    assert overridden.rate_hz == 1000
    assert "1000 Hz overrides the file's 1250 Hz" in overridden.notes[0]


@pytest.mark.parametrize("layout", ["time,channel", "channel,time"])
def test_binary_with_gain_offset_and_byte_order(tmp_path, layout):
    (WIDE if layout == "time,channel" else WIDE.T).astype(">i2").tofile(tmp_path / "a.xyz")
    columns = {"rate_hz": 30000, "channels": 4, "dtype": ">int16", "layout": layout}
    recording = read_recording(tmp_path / "a.xyz", gain=-0.5, offset=10, unit="mV", **columns)
    assert (recording.kind, recording.unit) == ("spikes", "µV")
    np.testing.assert_array_equal(samples(recording), -500 * (WIDE - 10))


def test_netcdf_names_units_and_gaps(tmp_path):
    times = np.arange(200) / 100 + 5 * (np.arange(200) >= 50)
    coords = {"time": ("time", 1000 * times, {"units": "ms"}), "site": ["a", "b"]}
    xr.DataArray(WIDE[:200, :2].T, coords, ("site", "time"), "v", {"units": "mV"}).to_netcdf(
        tmp_path / "a.nc"
    )
    recording = read_recording(tmp_path / "a.nc")
    assert (recording.names, recording.rate_hz) == (["a", "b"], 100)
    assert [segment.start_s for segment in recording.segments] == [0, 5.5]
    np.testing.assert_array_equal(samples(recording), 1000 * WIDE[:200, :2])


@pytest.mark.parametrize("name", ["a.ogg", "a.flac"])
def test_compressed_sound_gives_the_same_samples_in_any_order(tmp_path, name):
    soundfile.write(tmp_path / name, np.tile(WIDE[:, :2], (2, 1)) / 4000, 16000)
    expected = soundfile.read(tmp_path / name, dtype="float32")[0]
    segment = read_recording(tmp_path / name).segments[0]
    for start in np.random.default_rng(0).integers(0, 79000, 20).tolist():
        np.testing.assert_array_equal(
            segment.read(start, start + 999), expected[start : start + 999]
        )


@pytest.mark.parametrize("kind", ["Edf", "Bdf"])
def test_edf_and_bdf_equal_edfio(tmp_path, kind):
    path, signal = tmp_path / f"a.{kind.upper()}", getattr(edfio, f"{kind}Signal")
    signals = [signal(x, 100, label="Cz", physical_dimension="mV") for x in WIDE[:500, :2].T]
    getattr(edfio, kind)(signals, annotations=[edfio.EdfAnnotation(1.5, 2, "schön")]).write(path)
    recording = read_recording(path)
    expected = np.transpose([s.data for s in getattr(edfio, f"read_{kind.lower()}")(path).signals])
    assert (recording.names, recording.events) == (["Cz", "Cz-2"], (Event(1.5, 2, "schön"),))
    np.testing.assert_allclose(
        recording.segments[0].read(130, 421), 1e3 * expected[130:421], atol=0.2
    )


def test_fif_types_joints_and_triggers(tmp_path):
    values = np.vstack([WIDE[:1000, :3].T * 1e-6, np.repeat([0, 7, 0, 9, 0], 200)])
    info = mne.create_info(["a", "b", "c", "d"], 100, ["eeg", "eog", "misc", "stim"])
    raw = mne.io.RawArray(values, info, first_samp=500, verbose="error")
    raw.set_annotations(mne.Annotations([1, 5], [0.5, 0], ["cue", "EDGE boundary"]))
    raw.save(tmp_path / "a_raw.fif", verbose="error")
    rows, recording = session({"path": tmp_path / "a_raw.fif"})
    assert [c.role for c in recording.channels] == ["neural", "eog", "auxiliary", "digital"]
    assert [segment.n_samples for segment in recording.segments] == [500, 500]
    np.testing.assert_allclose(samples(recording)[:, :2], WIDE[:1000, :2], rtol=1e-6)
    events = read_events(rows, recording)
    assert events["trial_type"].values.tolist() == ["cue", "d 7", "d 9"]
    assert events["onset"].values.tolist() == [1, 2, 6]


def test_stored_epochs_are_takes(tmp_path):
    trials = WIDE[:300, :2].reshape(3, 100, 2).transpose(0, 2, 1) * 1e-6
    marks = np.array([[100, 0, 1], [400, 0, 2], [900, 0, 1]])
    info = mne.create_info(2, 100, "eeg")
    epochs = mne.EpochsArray(trials, info, marks, -0.2, {"go": 1, "stop": 2}, verbose="error")
    epochs.save(tmp_path / "a-epo.fif", verbose="error")
    recording = read_recording(tmp_path / "a-epo.fif")
    assert [segment.take for segment in recording.segments] == [0, 1, 2]
    assert recording.events[1] == Event(1.2, 0, "stop")
    np.testing.assert_allclose(samples(recording), WIDE[:300, :2], rtol=1e-6)


def test_nwb_geometry_groups_and_trials(tmp_path):
    places = [(0, 0), (200, 0), (0, 20), (200, 20)]
    trials = [(100.5, 101.0, "left")]
    data = WIDE.astype("int16")
    recording = read_recording(
        write_nwb(tmp_path / "a.nwb", data, rate_hz=20000.0, trials=trials, positions=places)
    )
    assert [(c.position_um, c.group) for c in recording.channels] == list(
        zip(places, "abab", strict=True)
    )
    assert recording.events == (Event(0.5, 0.5, "left", (("onset", 100.5), ("condition", "left"))),)
    np.testing.assert_allclose(samples(recording), WIDE, rtol=1e-6)


def test_open_ephys_drops_restarts_and_ttl(tmp_path):
    names, node = ["CH1", "CH2", "CH3", "ADC1"], tmp_path / "Record Node 101"
    numbers = 3000 + np.arange(6000) + 600 * (np.arange(6000) >= 1500)
    write_open_ephys(node / "experiment1/recording1", WIDE[:6000], numbers, names, (6000, 6300))
    write_open_ephys(
        node / "experiment2/recording1", WIDE[6000:9000], np.arange(3000), names, (30, 60)
    )
    recording = read_recording(tmp_path)
    assert [(round(s.start_s, 6), s.take) for s in recording.segments] == [
        (0, 0),
        (0.07, 0),
        (0.22, 1),
    ]
    assert [(round(e.onset_s, 6), e.label) for e in recording.events] == [
        (0.1, "TTL 2"),
        (0.221, "TTL 2"),
    ]
    np.testing.assert_allclose(samples(recording), 0.195 * WIDE[:9000, :3], rtol=1e-6)


def test_neuralynx_folder_is_inverted_and_split_at_gaps(tmp_path):
    times_us = 256000 * np.array([1, 2, 3, 10, 11])
    for index in (10, 2):
        write_ncs(tmp_path / f"CSC{index}.ncs", WIDE[:2560, index // 10], times_us, 2000)
    recording = read_recording(tmp_path)
    assert recording.names == ["CSC2", "CSC10"]
    assert [segment.start_s for segment in recording.segments] == [0, 2.304]
    np.testing.assert_array_equal(samples(recording), -0.5 * WIDE[:2560, :2])
    np.testing.assert_array_equal(recording.segments[1].read(500, 520), -0.5 * WIDE[2036:2056, :2])


def test_legacy_open_ephys_keeps_its_gap_and_pairs_its_edges(tmp_path):
    header = b"header.sampleRate = 30000;\nheader.bitVolts = 0.195;\n".ljust(1024)
    for ending in ("", "_2"):
        for index, name in enumerate(("CH1", "CH2", "ADC1")):
            records = np.zeros(3, openephysrawio.continuous_dtype)
            records["timestamp"] = [3000, 4024, 9000]
            records["samples"] = WIDE[:3072, index].reshape(3, -1)
            (tmp_path / f"100_{name}{ending}.continuous").write_bytes(header + records.tobytes())
    edges = [(3300, 0, 3, 100, 1, 0, 0), (3600, 0, 3, 100, 0, 0, 0)]
    edges = np.array(edges, openephysrawio.events_dtype)
    (tmp_path / "all_channels.events").write_bytes(header + edges.tobytes())
    recording = read_recording(tmp_path)
    assert [(s.n_samples, s.take) for s in recording.segments] == [
        (2048, 0),
        (1024, 0),
        (2048, 1),
        (1024, 1),
    ]
    assert recording.segments[1].start_s == pytest.approx(0.2)
    assert [(e.onset_s, e.duration_s) for e in recording.events] == [pytest.approx((0.01, 0.01))]
    assert analysed(recording).names == ["CH1", "CH2"]
    np.testing.assert_allclose(
        samples(analysed(recording))[3072:], 0.195 * WIDE[:3072, :2], rtol=1e-6
    )


def test_neuroscope_gives_each_file_its_own_rate(tmp_path):
    (tmp_path / "a.xml").write_text(
        "<parameters><acquisitionSystem><nBits>16</nBits><nChannels>4</nChannels>"
        "<samplingRate>20000</samplingRate><voltageRange>20</voltageRange>"
        "<amplification>1000</amplification></acquisitionSystem>"
        "<fieldPotentials><lfpSamplingRate>1250</lfpSamplingRate></fieldPotentials>"
        "<anatomicalDescription><channelGroups>"
        "<group><channel>0</channel><channel>2</channel></group>"
        "<group><channel>1</channel><channel>3</channel></group>"
        "</channelGroups></anatomicalDescription></parameters>"
    )
    WIDE.astype("<i2").tofile(tmp_path / "a.dat")
    WIDE[::16].astype("<i2").tofile(tmp_path / "a.lfp")
    fast, slow = read_recording(tmp_path), read_recording(tmp_path / "a.lfp")
    assert (fast.rate_hz, slow.rate_hz, slow.duration_s) == (20000, 1250, 2)
    assert [channel.group for channel in fast.channels] == ["0", "1", "0", "1"]
    np.testing.assert_allclose(samples(fast), WIDE * 20e3 / 65536, rtol=1e-6)


def test_blackrock_pauses_are_gaps_of_one_take(tmp_path):
    write_nsx(tmp_path / "a.ns5", {0: WIDE[:3000, :2], 9000: WIDE[3000:5000, :2]})
    recording = read_recording(tmp_path / "a.ns5")
    assert (recording.format, recording.rate_hz, recording.kind) == ("Blackrock", 30000, "spikes")
    assert [(segment.start_s, segment.take) for segment in recording.segments] == [(0, 0), (0.3, 0)]
    np.testing.assert_allclose(samples(recording), WIDE[:5000, :2] / 4, rtol=1e-6)


def test_bids_tables_give_roles_and_events(tmp_path):
    folder = tmp_path / "sub-01" / "eeg"
    folder.mkdir(parents=True)
    signals = [(name, "uV", (-1, 1), np.zeros((5, 10))) for name in ("A", "B", "C")]
    write_edf(folder / "sub-01_task-go_eeg.edf", signals)
    (folder / "sub-01_task-go_channels.tsv").write_text(
        "name\ttype\tstatus\nA\tEEG\tgood\nB\tVEOG\tgood\nC\tEEG\tbad\n"
    )
    (tmp_path / "task-go_events.tsv").write_text("onset\tduration\ttrial_type\n1\t2\tgo\n")
    (tmp_path / "task-other_events.tsv").write_text("onset\n3\n")
    recording = read_recording(tmp_path)
    assert [channel.role for channel in recording.channels] == ["neural", "eog", "auxiliary"]
    assert recording.events == (Event(1, 2, "go"),)


@pytest.mark.parametrize("content", [b"", RNG.bytes(3001)])
@pytest.mark.parametrize("suffix", sorted(READER_OF_SUFFIX.keys() - {".pl2"}))
def test_an_empty_or_meaningless_file_gives_one_plain_message(tmp_path, suffix, content):
    (tmp_path / f"a{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=tmp_path.name) as refusal:
        read_recording(tmp_path / f"a{suffix}")
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    "name", ["a.edf", "a.wav", "a.npy", "a.nwb", "a.npz", "a.mat", "a.flac", "a.ogg", "a.w64"]
)
def test_a_truncated_file_is_refused(tmp_path, name):
    path, values = tmp_path / name, WIDE[:20480, 0]
    writers = {
        ".edf": lambda: write_edf(path, [("A", "uV", (-1, 1), values.reshape(-1, 256))]),
        ".nwb": lambda: write_nwb(path, values[:, None], rate_hz=1.0),
    }
    default = SAVERS.get(
        name.replace("a.npy", "c.npy"), lambda p, x: soundfile.write(p, x / 999, 8000)
    )
    writers.get(path.suffix, lambda: default(path, values))()
    os.truncate(path, path.stat().st_size * 3 // 4)
    with pytest.raises(InputError, match=r"(?i)copy it again"):
        samples(read_recording(path, rate_hz=8000))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"channels": 7}, "does not fit 7 channels of int16"),
        ({"dtype": "float"}, "not a sample type"),
        ({"rate_hz": None, "dtype": None}, "Fill `rate_hz`, `dtype`"),
        ({"channels": 20000}, "limit is 16,384"),
        ({"rate_hz": "30.000"}, "could mean 30000 or 30.0000"),
        ({"gain": 0}, "erase the signal"),
        ({"stream": "lfp"}, "leave `stream` blank"),
        ({"rat_hz": 1}, "Did you mean 'rate_hz'"),
    ],
)
def test_a_wrong_description_names_its_fix(tmp_path, columns, message):
    WIDE.astype("int16").tofile(tmp_path / "a.bin")
    with pytest.raises(InputError, match=message):
        read_recording(
            tmp_path / "a.bin", **{"rate_hz": 1, "channels": 4, "dtype": "int16"} | columns
        )


def test_a_missing_or_enormous_file_is_refused_unread(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_recording(tmp_path / "a.csv")
    (tmp_path / "a.csv").touch()
    os.truncate(tmp_path / "a.csv", 5 << 30)
    with pytest.raises(InputError, match="the limit is"):
        read_recording(tmp_path / "a.csv")
