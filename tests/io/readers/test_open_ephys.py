"""Open Ephys's binary format from version 0.4 to 1.0."""

import os
from datetime import UTC, datetime

import numpy as np
import pytest
from recording_files import samples
from vendor_files import COUNTS, write_oebin

from tracemill.errors import InputError
from tracemill.io.read_session import read_recording
from tracemill.study.discover import scan_folder

BOARD, CARD = "Acquisition_Board-100.Rhythm", "NI-DAQmx-102.PXIe"
RECORDING = "Record Node 101/experiment1/recording1"


def board(first=9000, edges=((9300, 1), (9600, -1)), names=("CH1", "CH2"), name=BOARD):
    return name, 30000, names, COUNTS[:, : len(names)], first, edges


def events_of(recording):
    return [(round(e.onset_s, 6), round(e.duration_s, 6), e.label) for e in recording.events]


@pytest.mark.parametrize("version", ["0.4.6", "0.5.5", "0.6.7", "1.0.1"])
def test_every_version_gives_the_same_samples_and_pulses(tmp_path, version):
    folder = tmp_path / (RECORDING.partition("/")[2] if version < "0.5" else RECORDING)
    edges = [(9100, -2), (9300, 1), (9600, -1), (12000, 2)]
    write_oebin(folder, [board(edges=edges)], version)
    recording = read_recording(tmp_path)
    np.testing.assert_allclose(samples(recording), 0.195 * COUNTS[:, :2], 1e-6)
    assert events_of(recording) == [(0.01, 0.01, "TTL 1"), (0.1, 0, "TTL 2")]


def test_devices_whose_counters_began_apart_are_placed_by_their_first_samples(tmp_path):
    card = (
        "NI-DAQmx-102.0",
        10000,
        ["AI0", "AI1", "AI2"],
        COUNTS[:2000, :3],
        700,
        [(1200, 1), (1300, -1)],
    )
    write_oebin(tmp_path / RECORDING, [board(name="Rhythm-100.0"), card], "0.5.5")
    recording = read_recording(tmp_path)
    assert recording.names == ["CH1", "CH2"]
    assert events_of(recording) == [
        (0.01, 0.01, "Rhythm-100.0 TTL 1"),
        (0.05, 0.01, "NI-DAQmx-102.0 TTL 1"),
    ]


def test_nodes_bands_and_probes_do_not_repeat_a_pulse(tmp_path):
    streams = [board(name=f"Neuropix-PXI-100.Probe{probe}-AP") for probe in "AB"]
    slow = (
        "Neuropix-PXI-100.ProbeA-LFP",
        2500,
        ["LFP1"],
        COUNTS[:500, :1],
        750,
        [(775, 1), (800, -1)],
    )
    for node in (101, 105):
        write_oebin(tmp_path / RECORDING.replace("101", str(node)), [*streams, slow])
    for stream in (None, "105#Neuropix-PXI-100.ProbeB", "101#Neuropix-PXI-100.ProbeA-LFP"):
        assert events_of(read_recording(tmp_path, stream=stream)) == [(0.01, 0.01, "TTL 1")]


def test_a_line_that_rests_high_pulses_when_it_falls(tmp_path):
    edges = [edge for at in (9300, 11100, 13800) for edge in ((at, -1), (at + 60, 1))]
    write_oebin(tmp_path / RECORDING, [board(edges=edges)])
    assert events_of(read_recording(tmp_path)) == [
        (at, 0.002, "TTL 1") for at in (0.01, 0.07, 0.16)
    ]


def test_stamps_that_begin_unsynchronised_and_files_that_a_crash_left(tmp_path):
    folder = tmp_path / RECORDING
    write_oebin(folder, [board()])
    stream = folder / "continuous" / BOARD
    np.save(
        stream / "timestamps.npy", np.where(np.arange(6000) < 2000, -1, 77 + np.arange(6000) / 3e4)
    )
    os.truncate(stream / "continuous.dat", 4 * 5990 + 1)
    for file in (folder / "events").rglob("*.npy"):
        file.write_bytes(file.read_bytes().replace(b"(2,)", b"(0,)"))
    (folder / "sync_messages.txt").write_text(
        "Software Time (milliseconds since midnight Jan 1st 1970 UTC): 1614834367000\n"
    )
    recording = read_recording(tmp_path)
    assert (recording.n_samples, len(recording.segments)) == (5990, 1)
    assert events_of(recording) == [(0.01, 0.01, "TTL 1")]
    assert recording.start_time == datetime(2021, 3, 4, 5, 6, 7, tzinfo=UTC)
    os.truncate(stream / "continuous.dat", 4 * 3000)
    with pytest.raises(InputError, match="Copy it again"):
        read_recording(tmp_path)


def test_pulses_that_cannot_be_placed_are_left_out_with_a_note(tmp_path):
    write_oebin(tmp_path / RECORDING, [board()])
    for file in (tmp_path / RECORDING / "continuous").rglob("*.npy"):
        file.unlink()
    recording = read_recording(tmp_path)
    assert not recording.events and any("left out" in note for note in recording.notes)


def test_experiments_with_other_channels_are_other_sessions(tmp_path):
    write_oebin(tmp_path / "m1" / RECORDING, [board()])
    second = tmp_path / "m1" / RECORDING.replace("experiment1", "experiment2")
    write_oebin(second, [board(names=("CH3", "CH4"))])
    with pytest.raises(InputError, match="differ in their channels"):
        read_recording(tmp_path)
    listed = [read_recording(line["path"]).names for line in scan_folder(tmp_path).lines]
    assert listed == [["CH1", "CH2"], ["CH3", "CH4"]]
