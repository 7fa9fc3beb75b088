"""Formats that are read through their own libraries, on files that those libraries wrote."""

import os
import sys
import zipfile
from datetime import UTC, datetime, time

import h5py
import neo
import nptdms
import numpy as np
import openpyxl
import pandas as pd
import pynwb
import pytest
import quantities
import scipy.io
import wfdb
import xarray as xr
from recording_files import samples, session, write_nwb
from vendor_files import COUNTS, write_xdf

from tracemill.errors import InputError
from tracemill.io.annotations.spikes import read_spikes
from tracemill.io.discovery.file_sets import recordings_in, sample_files
from tracemill.io.discovery.formats import optional_reader
from tracemill.io.discovery.hdf5_links import link_target, linked_files
from tracemill.io.read_session import analysed, read_recording
from tracemill.io.text.table import read_table
from tracemill.study.load_sheet import read_sheet

DATE = datetime(2021, 3, 4, 5, 6, 7, tzinfo=UTC)
VALUES = COUNTS[:, :2].astype(float)


def marks(recording):
    return [(round(event.onset_s, 3), event.label) for event in recording.events]


def test_xdf_keeps_a_drop_out_and_puts_markers_on_the_same_clock(tmp_path):
    true_s = 50 + np.arange(6000) / 250 + 0.6 * (np.arange(6000) >= 3000)
    stamps = true_s + np.random.default_rng(0).normal(0, 4e-4, 6000)
    streams = [("amp", 250, stamps, VALUES, 0), ("task", 0, [1051, 1070], ["go", "stop"], -1000)]
    recording = read_recording(write_xdf(tmp_path / "a.xdf", streams))
    assert recording.starts_s == pytest.approx([0, 12.6], abs=1e-4)
    assert marks(recording) == [(1, "go"), (20, "stop")]
    np.testing.assert_array_equal(samples(recording), VALUES)
    assert recording.start_time == DATE.replace(hour=4)
    os.truncate(tmp_path / "a.xdf", 50000)
    cut = read_recording(tmp_path / "a.xdf")
    np.testing.assert_array_equal(samples(cut), VALUES[:2500])
    assert "never closed" in cut.notes[0]


def test_tdms_groups_rates_and_a_crash(tmp_path):
    facts = {
        "wf_increment": 1e-3,
        "unit_string": "mV",
        "wf_start_time": np.datetime64("2021-03-04T05:06:07"),
    }
    with nptdms.TdmsWriter(tmp_path / "a.tdms") as writer:
        for part in np.split(VALUES, 20):
            channels = [nptdms.ChannelObject("daq", f"ai{n}", part[:, n], facts) for n in (0, 1)]
            slow = nptdms.ChannelObject("daq", "heat", part[::10, 0], {"wf_increment": 0.01})
            writer.write_segment([slow, nptdms.ChannelObject("setup", "gains", [1, 2]), *channels])
    recording = read_recording(tmp_path / "a.tdms")
    assert (recording.names, recording.rate_hz, recording.start_time) == (
        ["ai0", "ai1"],
        1000,
        DATE,
    )
    np.testing.assert_array_equal(recording.segments[0].read(250, 999), 1e3 * VALUES[250:999])
    assert read_recording(tmp_path / "a.tdms", stream="heat").rate_hz == 100
    os.truncate(tmp_path / "a.tdms", (tmp_path / "a.tdms").stat().st_size - 100)
    cut = read_recording(tmp_path / "a.tdms")
    assert 5700 <= cut.n_samples < 6000 and any("whole" in note for note in cut.notes)


def test_a_tdms_time_channel_gives_the_rate(tmp_path):
    columns = {"Time (ms)": 2.0 * np.arange(6000), "x": VALUES[:, 0]}
    with nptdms.TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment([nptdms.ChannelObject("g", *column) for column in columns.items()])
    recording = read_recording(tmp_path / "a.tdms")
    assert (recording.names, recording.rate_hz) == (["x"], 500)


@pytest.mark.parametrize("form", ["16", "212", "24"])
def test_wfdb_samples_gaps_annotations_and_a_crash(tmp_path, form):
    values = VALUES / 200
    values[77, 1] = np.nan
    scale = {"fmt": [form] * 2, "adc_gain": [200, 400], "baseline": [5, -9]}
    dated = {"base_date": DATE.date(), "base_time": time(5, 6, 7), "write_dir": tmp_path}
    wfdb.wrsamp("a", 250, ["mV", "mV"], ["C3", "C4"], values, **scale, **dated)
    wfdb.wrann(
        "a", "atr", np.array([250, 500]), ["N", "+"], aux_note=["", "(AFIB"], write_dir=tmp_path
    )
    assert (
        recordings_in(tmp_path) == [tmp_path / "a.hea"]
        and len(sample_files(tmp_path / "a.dat")) == 3
    )
    recording = read_recording(tmp_path / "a.dat")
    np.testing.assert_allclose(recording.segments[0].read(51, 999), 1e3 * values[51:999], atol=1e-3)
    assert marks(recording) == [(1, "N"), (2, "(AFIB")]
    assert recording.start_time == DATE.replace(tzinfo=None)
    size = (tmp_path / "a.dat").stat().st_size
    os.truncate(tmp_path / "a.dat", size - 1)
    assert len(samples(read_recording(tmp_path))) == 5999
    os.truncate(tmp_path / "a.dat", size // 2)
    with pytest.raises(InputError, match="Copy it again"):
        read_recording(tmp_path)


def test_a_wfdb_record_in_segments_and_one_of_two_rates(tmp_path):
    for name, part, gain in (("s1", VALUES[:100], 1), ("s2", VALUES[100:300], 4)):
        scale = {"fmt": ["16"] * 2, "adc_gain": [gain] * 2, "baseline": [0, 0]}
        wfdb.wrsamp(name, 250, ["uV"] * 2, ["A", "B"], part, write_dir=tmp_path, **scale)
    (tmp_path / "all.hea").write_text("all/2 2 250 300\ns1 100\ns2 200\n")
    assert recordings_in(tmp_path) == [tmp_path / "all.hea"]
    np.testing.assert_array_equal(
        read_recording(tmp_path).segments[0].read(90, 120), VALUES[90:120]
    )
    COUNTS[:100, :3].tofile(tmp_path / "m.dat")
    (tmp_path / "m.hea").write_text(
        "m 2 100\nm.dat 16x2 1/uV 16 0 0 0 0 A\nm.dat 16 1/uV 16 0 0 0 0 B\n"
    )
    fast = read_recording(tmp_path / "m.hea")
    assert fast.rate_hz == 200
    np.testing.assert_array_equal(samples(fast)[:, 0], COUNTS[:100, :2].ravel())


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx"])
def test_a_table_of_any_kind_is_read_as_its_text_would_be(tmp_path, name):
    times = pd.Timestamp("2021-03-04 05:06:07") + pd.to_timedelta(4 * np.arange(300), "ms")
    table = pd.DataFrame({"when": times, "Cz (mV)": VALUES[:300, 0], "state": "rest"})
    getattr(table, "to_parquet" if "parquet" in name else "to_excel")(tmp_path / name)
    recording = read_recording(tmp_path / name)
    assert (recording.names, recording.rate_hz, len(recording.segments)) == (["Cz"], 250, 1)
    assert recording.start_time == DATE.replace(tzinfo=None)
    np.testing.assert_array_equal(samples(recording), 1e3 * VALUES[:300, :1])
    assert read_table(tmp_path / name, expect=["state"])["state"].tolist() == ["rest"] * 300
    os.truncate(tmp_path / name, 2000)
    with pytest.raises(InputError, match="Copy it again"):
        read_recording(tmp_path / name)


def test_a_sheet_on_a_second_worksheet_with_a_title_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this study"])
    page = book.create_sheet("files")
    for row in (["May"], [], ["session", "path", "group", "rate_hz"]):
        page.append([None, *row])
    for name, group in (("007", 7), ("b", None)):
        np.save(tmp_path / f"{name}.npy", VALUES)
        page.append([None, name, str(tmp_path / f"{name}.npy"), group, 173.61])
    page.merge_cells("D4:D5")
    book.save(tmp_path / "sessions.xlsx")
    rows = [listing.rows[0] for listing in read_sheet(tmp_path / "sessions.xlsx").values()]
    assert [(r.session, r.group, r.rate_hz) for r in rows] == [
        ("007", "7", 173.61),
        ("b", "7", 173.61),
    ]


def test_an_open_document_spreadsheet(tmp_path):
    cell = '<table:table-cell office:value-type="float" office:value="{}"/>'.format
    rows = (
        f"<table:table-row>{cell(n / 250)}{cell(x)}</table:table-row>"
        for n, x in enumerate(VALUES[:50, 0])
    )
    spaces = " ".join(
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table")
    )
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="one">{"".join(rows)}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    recording = read_recording(tmp_path / "a.ods")
    assert recording.rate_hz == 250
    np.testing.assert_array_equal(samples(recording), VALUES[:50, :1])


def cells(*items):
    array = np.empty((1, len(items)), object)
    for place, item in enumerate(items):
        array[0, place] = item
    return array


def save_struct_v73(path, name, fields):
    def store(group, key, value):
        if isinstance(value, np.ndarray) and value.dtype == object:
            kept = [store(refs, f"{len(refs)}", item).ref for item in value.ravel()]
            kind, stored = "cell", np.array(kept, h5py.ref_dtype)[:, None]
        elif isinstance(value, str):
            kind, stored = "char", np.frombuffer(value.encode("utf-16-le"), "<u2")[:, None]
        else:
            kind, stored = "double", np.atleast_2d(value).astype(float).T
        dataset = group.create_dataset(key, data=stored)
        dataset.attrs["MATLAB_class"] = np.bytes_(kind)
        return dataset

    with h5py.File(path, "w", userblock_size=512) as file:
        refs, struct = file.create_group("#refs#"), file.create_group(name)
        struct.attrs["MATLAB_class"] = np.bytes_("struct")
        for key, value in fields.items():
            store(struct, key, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.mark.parametrize("version", [5, 7.3])
@pytest.mark.parametrize(
    ("n_channels", "lengths"), [(2, (100, 150, 80)), (1, (100, 100)), (2, (900,))]
)
def test_fieldtrip_trials_of_any_length(tmp_path, version, n_channels, lengths):
    values = VALUES[: sum(lengths), :n_channels]
    fields = {
        "label": cells(*["Fz", "Cz"][:n_channels]),
        "trial": cells(*(part.T for part in np.split(values, np.cumsum(lengths)[:-1]))),
        "time": cells(*(np.arange(-20, length - 20) / 200 for length in lengths)),
        "trialinfo": 5.0 + np.arange(len(lengths))[:, None],
    }
    if version == 5:
        scipy.io.savemat(tmp_path / "a.mat", {"eeg": fields})
    else:
        save_struct_v73(tmp_path / "a.mat", "eeg", fields)
    recording = read_recording(tmp_path / "a.mat")
    assert (recording.names, recording.rate_hz) == (["Fz", "Cz"][:n_channels], 200)
    assert [(s.n_samples, s.take) for s in recording.segments] == [
        (n, i) for i, n in enumerate(lengths)
    ]
    assert marks(recording) == [
        (round(s + 0.1, 3), str(5 + i)) for i, s in enumerate(recording.starts_s)
    ]
    np.testing.assert_array_equal(samples(recording), values)


def test_labchart_blocks_rates_units_and_comments(tmp_path):
    lengths = np.array([[1000, 500], [100, 50], [1000, 500]])
    lasts = np.cumsum(lengths.T).reshape(2, 3).T
    export = {
        "data": VALUES[: lengths.sum(), 0],
        "datastart": lasts - lengths + 1,
        "dataend": lasts,
        "samplerate": [[1000] * 2, [100] * 2, [1000] * 2],
        "titles": ["EEG a", "Force", "EEG b"],
        "unittext": ["mV", "N", "V"],
        "unittextmap": [[1, 3], [2, 2], [1, 1]],
        "blocktimes": [738219.5, 738219.5 + 30 / 86400],
        "tickrate": [1000, 1000],
        "com": [[-1, 2, 250, 1, 1]],
        "comtext": ["drug"],
    }
    scipy.io.savemat(tmp_path / "a.mat", export)
    recording = read_recording(tmp_path / "a.mat")
    assert (recording.names, recording.starts_s.tolist()) == (["EEG a", "EEG b"], [0, 30])
    assert (marks(recording), recording.start_time) == ([(30.25, "drug")], datetime(2021, 3, 4, 12))
    assert recording.segments[1].read(0, 1).tolist() == [
        [1e6 * VALUES[2100, 0], 1e3 * VALUES[2650, 0]]
    ]


@pytest.fixture
def nwb(tmp_path):
    file = pynwb.NWBFile("a session", "a", DATE)
    shank = file.create_electrode_group("shank", "", "CA1", file.create_device("probe"))
    for _ in range(2):
        file.add_electrode(group=shank, location="CA1")
    sites = file.create_electrode_table_region([0, 1], "all")
    timing = {"rate": 1000.0, "starting_time": 10.0, "conversion": 1e-6}
    file.add_acquisition(
        pynwb.ecephys.ElectricalSeries(name="raw", data=VALUES, electrodes=sites, **timing)
    )
    file.add_trial_column("choice", "")
    for start_s, choice in ((11.0, "left"), (13.0, "right")):
        file.add_trial(start_s, start_s + 1, choice=choice)
    file.add_invalid_time_interval(14.0, 14.5)
    file.add_unit_column("quality", "")
    file.add_unit(id=7, spike_times=[10.5, 15.0], quality="good")
    file.add_unit(id=3, spike_times=[12.0], quality="MUA")
    with pynwb.NWBHDF5IO(tmp_path / "a.nwb", "w") as writer:
        writer.write(file)
    return tmp_path / "a.nwb"


def test_nwb_units_trials_and_invalid_times_count_from_the_first_sample(nwb):
    rows, recording = session({"path": nwb, "spikes": nwb})
    assert recording.start_time == DATE.replace(second=17)
    assert sorted(marks(recording)) == [(1, "trials"), (3, "trials"), (4, "BAD_invalid_times")]
    spikes = read_spikes(rows, recording)
    assert (spikes.time_s.tolist(), spikes.unit.tolist()) == ([0.5, 2, 5], [7, 3, 7])
    assert spikes.quality == {7: "good", 3: "multi"}
    read_events = optional_reader(nwb, "read_events")
    assert [event.label for event in read_events(nwb, "choice")] == ["left", "right"]
    with pytest.raises(InputError, match="Did you mean 'choice'"):
        read_events(nwb, "choise")


def test_spikes_come_from_tracemills_own_file(tmp_path):
    from tracemill import sort_spikes
    from tracemill.core.spike_trains import SpikeTrains

    given = SpikeTrains(np.array([0.5, 1.0, 2.5]), np.array([4, 9, 4]))
    sort_spikes(None, given=given).to_netcdf(tmp_path / "spikes.nc")
    spikes = read_spikes(*session({"spikes": tmp_path / "spikes.nc"}))
    assert (spikes.time_s.tolist(), spikes.unit.tolist()) == ([0.5, 1, 2.5], [4, 9, 4])
    xr.Dataset({"psd": ("f", [1.0])}).to_netcdf(tmp_path / "spectra.nc")
    with pytest.raises(InputError, match=r"Is it a `spikes\.nc`"):
        read_spikes(*session({"spikes": tmp_path / "spectra.nc"}))


@pytest.mark.parametrize("way", ["link", "virtual"])
@pytest.mark.parametrize("name", ["a.h5", "a.nwb"])
def test_samples_in_another_file_are_read_found_and_missed(tmp_path, name, way):
    path, other = tmp_path / name, tmp_path / "parts" / "samples.h5"
    other.parent.mkdir()
    with h5py.File(other, "w") as file:
        file.create_dataset("x", data=VALUES).attrs.update(unit="uV")
    place = "acquisition/probe/data" if name == "a.nwb" else "data"
    if name == "a.nwb":
        write_nwb(path, 0 * VALUES, rate_hz=100.0)
    with h5py.File(path, "a") as file:
        file.pop(place, None)
        layout = h5py.VirtualLayout(VALUES.shape, float)
        layout[:] = h5py.VirtualSource("parts/samples.h5", "x", VALUES.shape)
        if way == "link":
            file[place] = h5py.ExternalLink("parts/samples.h5", "x")
        else:
            file.create_virtual_dataset(place, layout)
    np.testing.assert_array_equal(samples(analysed(read_recording(path, rate_hz=100))), VALUES)
    assert [link_target(path, link) for link in linked_files(path)] == [other]
    other.unlink()
    with pytest.raises(InputError, match=r"parts/samples\.h5, which is missing"):
        read_recording(path, rate_hz=100)


def test_nix_is_read_and_without_its_package_the_message_names_the_command(tmp_path, monkeypatch):
    block, segment = neo.Block(), neo.Segment()
    segment.analogsignals.append(neo.AnalogSignal(VALUES, "uV", sampling_rate=500 * quantities.Hz))
    block.segments.append(segment)
    for name in ("a.nix", "b.nix"):
        with neo.NixIO(str(tmp_path / name), "ow") as writer:
            writer.write_block(block)
    np.testing.assert_array_equal(samples(read_recording(tmp_path / "a.nix")), VALUES)
    monkeypatch.setitem(sys.modules, "nixio", None)
    with pytest.raises(InputError, match=r"pip install 'tracemill\[nix\]'"):
        read_recording(tmp_path / "b.nix")
