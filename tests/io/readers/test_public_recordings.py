"""Public files: their samples against the format libraries', and the documented recipes."""

import re
import shutil
from pathlib import Path

import edfio
import mne
import neo.rawio
import numpy as np
import pytest
import scipy.io
import soundfile
from recording_files import samples, session

from tracemill.errors import InputError
from tracemill.io.annotations.event_tables import read_event_table
from tracemill.io.annotations.events import read_events
from tracemill.io.annotations.spikes import read_snippets, read_spikes
from tracemill.io.annotations.stimulus import read_stimulus
from tracemill.io.read_session import analysed, read_recording, read_session
from tracemill.study.load_sheet import read_sheet

MICROVOLTS = {"uV": 1, "mV": 1e3, "V": 1e6, " volt": 1e6}
SPIKEGLX = "spikeglx-np2/run-001_g0_imec0/run-001_g0_t0.imec0.ap.bin"


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6 * np.abs(theirs).max())


@pytest.mark.parametrize(
    ("name", "reader", "options"),
    [
        ("axon-abf/16d22006_kim_gapfree.abf", "Axon", {}),
        ("axon-abf/2020_06_16_0000.abf", "Axon", {}),
        ("intan-rhd-v3/sampledata.rhd", "Intan", {}),
        ("neuralynx", "Neuralynx", {"gap_tolerance_ms": 1}),
        ("neuralynx-gaps", "Neuralynx", {"gap_tolerance_ms": 1}),
        ("openephys-binary", "OpenEphysBinary", {}),
        ("plexon/File_plexon_3.plx", "Plexon", {"progress_bar": False}),
        ("spike2/Cricket Song.smr", "Spike2", {}),
        ("spikeglx-np2", "SpikeGLX", {}),
    ],
)
def test_every_stream_equals_neo(data, name, reader, options):
    peer = getattr(neo.rawio, f"{reader}RawIO")(str(data / "formats" / name), **options)
    peer.parse_header()
    for index, stream in enumerate(peer.header["signal_streams"]):
        listed = peer.header["signal_channels"]
        listed = listed[listed["stream_id"] == stream["id"]]
        if "SYNC" in stream["name"]:
            continue
        ours = read_recording(data / "formats" / name, stream=str(listed["name"][0]))
        ours = ours.select([ours.names.index(channel) for channel in listed["name"]])
        assert ours.rate_hz == pytest.approx(peer.get_signal_sampling_rate(index), rel=1e-6)
        assert len(ours.segments) == peer.segment_count(0)
        for part, segment in enumerate(ours.segments):
            stored = peer.get_analogsignal_chunk(0, part, None, None, index)
            theirs = peer.rescale_signal_raw_to_float(stored, "float64", index)
            assert_same(segment.read(), theirs * [MICROVOLTS.get(u, 1) for u in listed["units"]])
            start_s = peer.get_signal_t_start(0, part, index) - peer.get_signal_t_start(0, 0, index)
            assert segment.start_s == pytest.approx(start_s, abs=1e-5)


def test_every_edf_signal_equals_edfio(data):
    paths = sorted(data.glob("formats/edf/*/*.?df"))
    assert len(paths) == 13
    for path in paths:
        read = edfio.read_bdf if path.suffix == ".bdf" else edfio.read_edf
        signals = read(path, header_encoding="latin-1").signals
        if not signals:
            with pytest.raises(InputError, match="under `events`"):
                read_recording(path)
        for rate_hz in {signal.sampling_frequency for signal in signals}:
            ours = samples(read_recording(path, stream=f"{rate_hz:g} Hz"))
            alike = [signal for signal in signals if signal.sampling_frequency == rate_hz]
            for column, signal in zip(ours.T, alike, strict=True):
                theirs = signal.data * MICROVOLTS.get(signal.physical_dimension, 1)
                assert_same(column, signal.digital & 0xFFFF if signal.label == "Status" else theirs)


def test_edf_gaps_and_a_file_of_annotations(data):
    recording = read_recording(data / "formats/edf/edfReader/edfPlusD.edf")
    assert [segment.start_s for segment in recording.segments] == [0, 2, 4, 12, 15, 19]
    hypnogram = data / "formats/edf/edfio/SC4001EC-Hypnogram.edf"
    assert [(e.onset_s, e.duration_s, e.label) for e in read_event_table(hypnogram)] == [
        tuple(annotation) for annotation in edfio.read_edf(hypnogram).annotations
    ]


def test_eeg_formats_equal_mne(data):
    paths = [path for end in ("vhdr", "fif", "set") for path in data.glob(f"**/*.{end}")]
    assert len(paths) == 7
    for path in paths:
        raw, ours = mne.io.read_raw(path, verbose="error"), read_recording(path)
        assert (ours.names, ours.rate_hz) == (raw.ch_names, raw.info["sfreq"])
        for channel, column, theirs in zip(
            ours.channels, samples(ours).T, raw.get_data(), strict=True
        ):
            assert_same(column, theirs * (1e6 if channel.unit == "µV" else 1))


def test_sound_equals_libsndfile_and_text_equals_numpy(data):
    paths = list(data.glob("formats/wav/*.wav"))
    assert len(paths) == 9
    for path in paths:
        assert_same(samples(read_recording(path)), soundfile.read(path, always_2d=True)[0])
    path = next(data.glob("formats/openbci/*.txt"))
    expected = np.loadtxt(path, delimiter=",", skiprows=5, usecols=range(1, 9))
    assert_same(samples(analysed(read_recording(path))), expected)


def test_the_nwb_and_binary_copies_agree(data):
    nwb, binary = (read_recording(data / f"formats/openephys-{kind}") for kind in ("nwb", "binary"))
    assert (nwb.rate_hz, nwb.unit) == (binary.rate_hz, binary.unit) == (40000, "µV")
    assert_same(samples(nwb), samples(binary))


def test_neuralynx_equals_the_vendors_export(data):
    paths = list(data.glob("formats/neuralynx*/*.ncs"))
    assert len(paths) == 8
    for path in paths:
        export = scipy.io.loadmat(path.with_suffix(".mat"), simplify_cells=True)
        header = " ".join(line for line in export["Header"] if isinstance(line, str))
        microvolts = -1e6 * float(re.search(r"-ADBitVolts (\S+)", header)[1])
        counts = export["NumberOfValidSamples"].astype(int)
        valid = np.arange(512) < counts[:, None]
        recording = read_recording(path)
        assert_same(samples(recording)[:, 0], microvolts * export["Samples"].T[valid])
        times = np.concatenate([recording.time_s(i, np.arange(n)) for i, _, n in recording.spans()])
        stamps_s = (export["Timestamps"] - export["Timestamps"][0]) / 1e6
        np.testing.assert_allclose(times[np.cumsum(counts) - counts], stamps_s, atol=1e-5)
    marks = scipy.io.loadmat(data / "formats/neuralynx/Events.mat", simplify_cells=True)
    origin = scipy.io.loadmat(data / "formats/neuralynx/LAHC1.mat")["Timestamps"].min()
    events = read_recording(data / "formats/neuralynx").events
    assert [event.label for event in events] == marks["EventStrings"].tolist()
    assert [event.onset_s for event in events] == pytest.approx(
        (marks["Timestamps"] - origin) / 1e6
    )


def test_neuropixels_geometry_and_delays_equal_spikeinterface(data):
    import spikeinterface.extractors

    peer = spikeinterface.extractors.read_spikeglx(
        data / "formats/spikeglx-np2", stream_id="imec0.ap"
    )
    channels = analysed(read_recording(data / "formats" / SPIKEGLX)).channels
    np.testing.assert_array_equal([c.position_um for c in channels], peer.get_channel_locations())
    np.testing.assert_allclose(
        [c.delay_samples for c in channels], peer.get_property("inter_sample_shift")
    )
    assert {c.group for c in channels} == set(peer.get_probe().shank_ids)


def test_a_spikeglx_sync_bit_gives_events(data, tmp_path):
    source = data / "formats" / SPIKEGLX
    shutil.copyfile(source.with_suffix(".meta"), tmp_path / source.with_suffix(".meta").name)
    stored = np.fromfile(source, "<i2").reshape(-1, 385)
    stored[:, 384] = 0
    stored[3000:9000, 384] = 64
    stored.tofile(tmp_path / source.name)
    events = read_events(*session({"path": tmp_path}))
    assert [events[name].item() for name in ("onset", "duration", "trial_type")] == [
        0.1,
        0.2,
        "SY0 line 6",
    ]
    stored[: len(stored) // 2].tofile(tmp_path / source.name)
    with pytest.raises(InputError, match="truncated"):
        read_recording(tmp_path)


def test_a_block_missing_from_an_intan_file_is_a_gap(data, tmp_path):
    source = data / "formats/intan-rhd-v3/sampledata.rhd"
    peer = neo.rawio.IntanRawIO(source)
    peer.parse_header()
    blocks = np.array(peer._raw_data)
    (tmp_path / "a.rhd").write_bytes(
        source.read_bytes()[: -blocks.nbytes] + np.delete(blocks, 10).tobytes()
    )
    for stream, per_block in (("amplifier", 128), ("auxiliary", 32)):
        whole, cut = (read_recording(path, stream=stream) for path in (source, tmp_path / "a.rhd"))
        assert [s.start_s for s in cut.segments] == pytest.approx([0, 11 * 128 / 20000])
        np.testing.assert_array_equal(cut.segments[1].read(), samples(whole)[11 * per_block :])


RECIPE_FACTS = {
    # session: rate, channels, segments, labels, groups, folds
    "locust": (15000, 4, 1, 0, 0, 0),
    "bonn": (173.61, 1, 500, 5, 0, 0),
    "esc10": (44100, 1, 120, 3, 0, 5),
    "fsdd": (8000, 1, 600, 10, 6, 0),
    "muse-mental-state": (256, 4, 33, 3, 4, 0),
    "S001": (160, 64, 5, 0, 0, 0),
    "S002": (160, 64, 2, 0, 0, 0),
    "S003": (160, 64, 2, 0, 0, 0),
    "eyes": (160, 64, 2, 2, 0, 0),
    "hydraulic": (1, 4, 2205, 3, 0, 0),
    "cwru-105": (12000, 2, 1, 0, 0, 0),
    "cwru-174": (48000, 2, 1, 0, 0, 0),
    "tort": (1000, 2, 1, 0, 0, 0),
    "03_EEG-1": (1000, 1, 1, 0, 0, 0),
    "04_ECoG-1": (500, 1, 1, 0, 0, 0),
    "LFP-1": (1000, 1, 1, 0, 0, 0),
    "EEG-1": (1000, 1, 10, 0, 0, 0),
    "ECoG-1": (500, 2, 100, 0, 0, 0),
    "spikes-LFP-1": (1000, 1, 100, 0, 0, 0),
    "foetal_ecg": (250, 8, 2, 0, 0, 0),
    "sst_nino3": (4, 1, 1, 0, 0, 0),
    "eeglab_data": (128, 32, 1, 0, 0, 0),
    "BYB_Recording_2022-01-13_13.18.29": (10000, 1, 1, 0, 0, 0),
    "quiroga": (24000, 1, 1, 0, 0, 0),
}


def test_the_documented_recipes(data, tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs" / "formats.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    Path("raw").symlink_to(data)
    rows = {}
    for recipe in re.findall(r"```tsv\n(.*?)```", page, re.DOTALL):
        Path("sheet.tsv").write_text(recipe)
        for name, listing in read_sheet(Path("sheet.tsv")).items():
            assert not listing.problems
            rows[name] = listing.rows
    assert rows.keys() == {*RECIPE_FACTS, "hc1", "h1", "v1"}
    recordings = {name: read_session(rows[name]).recording for name in RECIPE_FACTS}
    for name, recording in recordings.items():
        events = read_events(rows[name], recording)
        tags = [len(set(events[tag].values) - {""}) for tag in ("label", "group", "fold")]
        facts = (
            recording.rate_hz,
            len(analysed(recording).channels),
            len(recording.segments),
            *tags,
        )
        assert facts == pytest.approx(RECIPE_FACTS[name], rel=1e-4), name
        assert np.isfinite(samples(recording)).all()
    assert len(read_spikes(rows["h1"], None).time_s) == 53601
    assert read_stimulus(rows["v1"], None).segments[0].read().shape == (294912, 24)
    assert read_snippets(rows["hc1"]).waveforms.shape == (2491, 40, 4)
    truth = read_spikes(rows["quiroga"], recordings["quiroga"], "true_spikes")
    assert (len(truth.time_s), len(set(truth.unit))) == (121, 3)
    counts = scipy.io.loadmat(data / "kramer/spikes-LFP-1.mat")["n"]
    spikes = read_spikes(rows["spikes-LFP-1"], recordings["spikes-LFP-1"])
    np.testing.assert_allclose(spikes.time_s, np.flatnonzero(counts) / 1000)
