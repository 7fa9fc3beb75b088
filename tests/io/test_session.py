"""Several files as one session, with their events, labels, spikes, stimuli and probes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import probeinterface
import pytest
import scipy.io
import soundfile
from recording_files import samples, session, write_edf

from tracemill.core.recording import Recording
from tracemill.errors import InputError
from tracemill.io.annotations.events import read_events
from tracemill.io.annotations.spikes import read_snippets, read_spikes, read_true_waveforms
from tracemill.io.annotations.stimulus import read_stimulus
from tracemill.io.discovery.file_sets import as_recordings, event_files, sample_files
from tracemill.io.read_session import analysed

NOISE = np.random.default_rng(0).integers(-999, 999, (1000, 4))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def edf(name, labels, gain=1, values=NOISE, **more):
    span = (-32767 * gain, 32767 * gain)
    signals = [(label, "uV", span, values[:, i].reshape(-1, 100)) for i, label in enumerate(labels)]
    return write_edf(Path(name), signals, **more)


def written(name, text):
    Path(name).write_text(text)
    return name


def saved(name, **arrays):
    scipy.io.savemat(name, arrays)
    return name


def test_channels_are_matched_by_name_and_each_file_keeps_its_gain():
    first, second = edf("a.edf", ["A", "B", "AUX"]), edf("b.edf", ["B", "A"], gain=2)
    _, recording = session({"path": first}, {"path": second})
    assert recording.names == ["A", "B"]
    assert [(s.start_s, s.take, s.row, s.source) for s in recording.segments] == [
        (0, 0, 0, "a.edf"),
        (10, 1, 1, "b.edf"),
    ]
    np.testing.assert_array_equal(
        samples(recording), np.vstack([NOISE[:, :2], 2 * NOISE[:, 1::-1]])
    )


def test_a_channel_missing_from_one_file_is_an_error_until_it_is_dropped():
    rows = {"path": edf("a.edf", "AB")}, {"path": edf("b.edf", "A")}
    with pytest.raises(InputError, match=r"a\.edf has the channel 'B' and b\.edf has not"):
        session(*rows)
    assert session(*rows, drop="b")[1].names == ["A"]


def test_faster_files_come_down_to_the_lowest_rate():
    for rate_hz in (8000, 22050):
        soundfile.write(
            f"{rate_hz}.wav",
            np.sin(2 * np.pi * 440 * np.arange(rate_hz) / rate_hz),
            rate_hz,
            "FLOAT",
        )
    rows, recording = session({"path": "22050.wav"}, {"path": "8000.wav"})
    assert "22050 Hz are resampled to 8000 Hz" in recording.notes[0]
    assert read_events(rows, recording)["source_rate_hz"].values.tolist() == [22050, 8000]
    np.testing.assert_allclose(
        *(segment.read(500, 7500) for segment in recording.segments), atol=2e-3
    )


def test_nearly_equal_rates_are_one_and_events_stay_on_their_samples():
    np.save("a.npy", NOISE)
    table = written("e.csv", f"onset\n{900 / 100.09}\n")
    rows, recording = session(
        {"path": "a.npy", "rate_hz": 100}, {"path": "a.npy", "rate_hz": 100.09, "events": table}
    )
    np.testing.assert_array_equal(recording.segments[1].read(), NOISE)
    assert read_events(rows, recording)["onset"].item() == pytest.approx(19)


def test_a_thousand_files_hold_no_handles():
    for index in range(1000):
        np.save(f"{index}.npy", NOISE[:5] + index)
    before = len(list(Path("/dev/fd").iterdir()))
    _, recording = session(*({"path": f"{index}.npy", "rate_hz": 1} for index in range(1000)))
    assert samples(recording)[-1, 0] == NOISE[4, 0] + 999
    assert len(list(Path("/dev/fd").iterdir())) <= before


def test_a_file_for_each_channel_with_trials_and_a_label_column():
    shared = {"layout": "trial,time", "rate_hz": 1, "label_table": "labels.txt:2"}
    written("labels.txt", "".join(f"9\t{index % 2}\n" for index in range(10)))
    for index, name in enumerate("xy"):
        np.savetxt(f"{name}.txt", NOISE[:, index].reshape(10, -1), "%d")
    rows, recording = session(
        *({"path": f"{name}.txt", "channel": name, **shared} for name in "xy")
    )
    assert recording.names == ["x", "y"]
    np.testing.assert_array_equal(samples(recording), NOISE[:, :2])
    assert read_events(rows, recording)["label"].values.tolist() == ["0", "1"] * 5
    written("labels.txt", "9\t1\n" * 7)
    with pytest.raises(InputError, match="7 rows for 10 trials"):
        read_events(rows, recording)


def test_labels_by_file_name_and_from_a_vector():
    table = written("t.csv", "Filename;Class;Subject\nb;dog;007\nA.EDF;cat;008\nc.edf;owl;009\n")
    rows = [
        {"path": edf(name, "A"), "label_table": table, "fold": 1} for name in ("a.edf", "b.edf")
    ]
    events = read_events(*session(*rows))
    assert [events[tag].values.tolist() for tag in ("label", "group", "fold")] == [
        ["cat", "dog"],
        ["008", "007"],
        ["1", "1"],
    ]
    file = saved("a.mat", x=NOISE.T, y=[1.0, 2, 2, 1], fs=10)
    events = read_events(
        *session({"path": f"{file}:x", "layout": "trial,time", "label_table": f"{file}:y"})
    )
    assert events["label"].values.tolist() == ["1", "2", "2", "1"]


def test_roles_by_name_and_by_setting():
    names = ["Cz", "VEOG", "EKG", "Trigger", "Stim", "Right AUX", "EMG chin", "Fp1", "T7"]
    path = edf("a.edf", names, values=np.tile(NOISE, 3))
    roles = [
        "neural",
        "eog",
        "ecg",
        "digital",
        "stimulus",
        "auxiliary",
        "auxiliary",
        "neural",
        "neural",
    ]
    assert [channel.role for channel in session({"path": path})[1].channels] == roles
    retyped = {
        "eog": "fp*",
        "ecg": "T7",
        "neural": "EKG",
        "digital": "Cz",
        "stimulus": "VEOG",
        "auxiliary": "Stim",
    }
    recording = session({"path": path}, **retyped)[1]
    for role, name in (retyped | {"eog": "Fp1"}).items():
        assert recording.channels[names.index(name)].role == role
    picked = session({"path": path}, pick=["Cz", "EMG*", "Oz"])[1]
    assert analysed(picked).names == ["Cz", "EMG chin"]
    assert "Trigger" in picked.names and "No channel fits Oz" in picked.notes[0]
    with pytest.raises(InputError, match="leave none of the channels"):
        session({"path": path}, pick="Oz")


def test_a_table_replaces_only_its_own_rows_events():
    marked = {"onsets": range(10), "annotations": b"+2\x151\x14own\x14\0"}
    table = written("e.tsv", "onset\tduration\ttrial_type\n9\t5\tlisted\n12\t1\tlate\n")
    events = read_events(
        *session(
            {"path": edf("a.edf", "A", **marked), "events": table},
            {"path": edf("b.edf", "A", **marked)},
        )
    )
    assert [events[name].values.tolist() for name in ("onset", "duration", "trial_type")] == [
        [9, 12],
        [1, 1],
        ["listed", "own"],
    ]
    assert "1 events of e.tsv lie outside" in events.attrs["notes"]
    with pytest.raises(InputError, match="No event of"):
        read_events(*session({"path": "a.edf", "events": written("ms.tsv", "onset\n2500\n")}))


@pytest.mark.parametrize("chunk_values", [64, 1 << 20])
def test_pulses_on_a_noisy_line_and_in_another_stream(chunk_values, monkeypatch):
    monkeypatch.setattr("tracemill.numerics.chunks.CHUNK_VALUES", chunk_values)
    line = NOISE[:, 0] + 20000 * (np.arange(1000) % 400 >= 300)
    codes = np.repeat([0, 0, 0, 0, 3, 5, 0, 0, 0, 0], 10).reshape(10, 10)
    span = (-32767, 32767)
    signals = [
        ("Cz", "uV", span, NOISE[:, 1].reshape(10, -1)),
        ("ADC", "V", (-5, 5), line.reshape(10, -1)),
        ("TTL", "", span, codes),
    ]
    events = read_events(*session({"path": write_edf(Path("a.edf"), signals)}, digital="ADC"))
    assert list(zip(events["trial_type"].values, events["onset"].values, strict=True)) == [
        ("ADC", 3),
        ("TTL 3", 4),
        ("TTL 5", 5),
        ("ADC", 7),
    ]
    assert events["duration"].values.tolist() == [1] * 4


@pytest.mark.parametrize(
    ("start", "step", "columns"), [(0, 1e-4, {}), (100, 1e-4, {}), (0, 0.1, {"rate_hz": 1e4})]
)
def test_voltage_time_and_spiketimes_are_a_whole_session(start, step, columns):
    time = start + step * np.arange(1000)
    file = saved("a.mat", voltage=NOISE[:, 0], time=time, spiketimes=time[[700, 50]])
    rows, recording = session({"path": file, **columns})
    assert (recording.kind, recording.rate_hz) == ("spikes", 10000)
    spikes = read_spikes(rows, recording)
    assert spikes.unit is None
    np.testing.assert_allclose(spikes.time_s, [0.005, 0.07])


def test_spikes_count_from_their_own_rows_first_sample():
    tables = written("a.csv", "time,unit\n2.5,b\n1,a\n"), written("b.csv", "sample,unit\n150,b\n")
    rows, recording = session(*({"path": edf(f"{t}.edf", "A"), "spikes": t} for t in tables))
    spikes = read_spikes(rows, recording)
    assert spikes.time_s.tolist() == [1, 2.5, 11.5]
    assert [spikes.names[unit] for unit in spikes.unit] == ["a", "b", "b"]
    assert read_spikes(rows, recording, "true_spikes") is None


def phy(name, numbers):
    Path(name).mkdir()
    np.save(f"{name}/spike_times.npy", numbers)
    np.save(f"{name}/spike_clusters.npy", np.zeros(len(numbers), int))
    written(f"{name}/params.py", "sample_rate = 100.0")
    return name


def test_a_phy_folder_skips_pauses_and_runs_through_the_files_that_name_it():
    paused = edf("a.edf", "A", onsets=[0, 1, 2, 3, 4, 25, 26, 27, 28, 29])
    shared, own = phy("shared", [100, 600, 1200]), phy("own", [50])
    rows, recording = session(
        {"path": paused, "spikes": shared},
        {"path": edf("b.edf", "A"), "spikes": f"{shared}/params.py"},
        {"path": edf("c.edf", "A"), "spikes": own},
    )
    np.testing.assert_allclose(read_spikes(rows, recording).time_s, [1, 26, 32, 40.5])


def test_a_column_of_counts_is_chosen_by_its_header_and_never_guessed():
    table = written("n.csv", "Cell A,Cell B\n1,0\n0,0\n0,2\n")
    row = {"spike_counts": f"{table}:Cell B", "stimulus_rate_hz": 10}
    assert read_spikes(*session(row)).time_s.tolist() == [0.2, 0.2]
    with pytest.raises(InputError, match="no column 'Cell C'"):
        read_spikes(*session(row | {"spike_counts": f"{table}:Cell C"}))


def test_spikes_in_another_unit_are_refused_until_it_is_named():
    row = {
        "path": edf("a.edf", "A"),
        "spikes": saved("s.mat", t=[500, 900, 950], u=[4, 7, 4]) + ":t,u",
    }
    with pytest.raises(InputError, match="spike_time_unit"):
        read_spikes(*session(row))
    for unit, first_s in (("ms", 0.5), ("sample", 5)):
        spikes = read_spikes(*session(row | {"spike_time_unit": unit}))
        assert (spikes.time_s[0], spikes.unit.tolist()) == (first_s, [4, 7, 4])


def test_a_cell_or_a_file_for_each_unit():
    cells = np.array([np.array([3.0, 1.5]), np.array([2.0])], dtype=object)
    by_cell = [{"spikes": saved("s.mat", units=cells) + ":units"}]
    by_file = [{"spikes": written("a.txt", "3\n1.5\n")}, {"spikes": written("b.txt", "2\n")}]
    for rows in (by_cell, by_file):
        spikes = read_spikes(*session(*rows))
        assert (spikes.time_s.tolist(), spikes.unit.tolist()) == ([1.5, 2, 3], [0, 1, 0])


def test_counts_lie_in_the_stimulus_bins_and_rows_follow_each_other():
    file = saved("a.mat", stim=NOISE[:10, :2], n=[0, 2, 0, 0, 1, 0, 0, 0, 0, 0])
    row = {"stimulus": f"{file}:stim", "stimulus_rate_hz": 10, "spike_counts": f"{file}:n"}
    rows, recording = session(row, row | {"stimulus_start_s": 2})
    assert recording is None
    assert [segment.start_s for segment in read_stimulus(rows, None).segments] == [0, 3]
    np.testing.assert_allclose(read_spikes(rows, None).time_s, [0.1, 0.1, 0.4, 3.1, 3.1, 3.4])
    with pytest.raises(InputError, match="stimulus_rate_hz"):
        read_stimulus(*session({"stimulus": f"{file}:stim"}))


def test_counts_with_trials_as_rows_lie_in_the_fields_samples():
    file = saved("a.mat", y=NOISE[:3], n=[[0, 1, 0, 0], [0] * 4, [0, 0, 0, 1]], fs=2)
    row = {"path": f"{file}:y", "layout": "trial,time", "spike_counts": f"{file}:n"}
    assert read_spikes(*session(row)).time_s.tolist() == [0.5, 5.5]


def test_a_stimulus_does_not_take_the_rate_of_the_trace_beside_it():
    file = saved("a.mat", voltage=NOISE[:, 0], stim=NOISE[:10, 0], fs=1000)
    with pytest.raises(InputError, match="may not be its own"):
        read_stimulus(*session({"path": file, "stimulus": f"{file}:stim"}))


def test_a_few_channels_of_many_are_read_in_small_pieces(monkeypatch):
    monkeypatch.setattr("tracemill.core.recording.GATHERED_VALUES", 256)
    recording = session({"path": edf("a.edf", "ABCD")})[1]
    (stored,), lengths = recording.segments, []

    def load(start, stop):
        lengths.append(stop - start)
        return stored.load(start, stop)

    watched = Recording(recording.channels, 100, (replace(stored, load=load),))
    for chosen in ([1, 2], [3, 0]):
        np.testing.assert_array_equal(samples(watched.select(chosen)), NOISE[:, chosen])
    assert max(lengths) == 64


def test_a_stimulus_starts_with_its_row_and_ends_with_it():
    np.save("s.npy", NOISE)
    shown = {"stimulus": "s.npy", "stimulus_rate_hz": 50, "stimulus_start_s": 1}
    stimulus = read_stimulus(*session(*({"path": edf(f"{n}.edf", "A"), **shown} for n in "ab")))
    assert [(s.start_s, s.n_samples) for s in stimulus.segments] == [(1, 450), (11, 1000)]
    own = read_stimulus(*session({"path": edf("c.edf", ["A", "Stim"])}))
    np.testing.assert_array_equal(samples(own), NOISE[:, 1:2])


@pytest.mark.parametrize("axes", [(0, 2, 1), (2, 1, 0), (1, 2, 0)])
def test_snippets_in_any_of_matlabs_orders(axes):
    waveforms = NOISE.reshape(100, 10, 4)
    row = {"path": saved("a.mat", w=waveforms.transpose(axes)), "layout": "spike,channel,time"}
    np.save("true.npy", waveforms[:3, :, 0])
    rows, recording = session(row | {"rate_hz": 1e4, "unit": "mV", "true_waveforms": "true.npy"})
    assert recording is None
    np.testing.assert_array_equal(read_snippets(rows).waveforms, 1000 * waveforms)
    np.testing.assert_array_equal(read_true_waveforms(rows), waveforms[:3, :, :1])


def test_a_probe_is_wired_to_the_files_channels_even_after_a_drop():
    probe = probeinterface.generate_linear_probe(4, ypitch=20)
    probe.set_device_channel_indices([3, 2, 0, -1])
    probeinterface.write_probeinterface("p.json", probe)
    _, recording = session({"path": edf("a.edf", "ABCD"), "probe": "p.json"}, drop="A")
    placed = analysed(recording)
    assert [(c.name, c.position_um) for c in placed.channels] == [("C", (0, 20)), ("D", (0, 0))]
    with pytest.raises(InputError, match="do not fit"):
        session({"path": edf("b.edf", "AB"), "probe": "p.json"})


def test_companions_belong_to_their_recording():
    spikeglx = [
        f"r_g0_t0.{stream}.{end}"
        for stream in ("imec0.ap", "imec0.lf", "nidq")
        for end in ("bin", "meta")
    ]
    names = [
        "a.vhdr",
        "a.eeg",
        "a.vmrk",
        "._a.vhdr",
        "b.wav",
        "b-events.txt",
        "README.txt",
        "c.ns2",
        "c.ns5",
        "c.nev",
        "n/1.ncs",
        "n/2.ncs",
        *spikeglx,
    ]
    Path("n").mkdir()
    paths = [Path(written(name, "")) for name in names]
    assert list(map(str, as_recordings(paths))) == ["a.vhdr", "b.wav", "c.ns5", "n", spikeglx[0]]
    assert list(map(str, sample_files(Path("a.eeg")))) == names[:3]
    assert list(map(str, sample_files(Path(spikeglx[0])))) == spikeglx
    assert event_files(Path("b.wav")) == [Path("b-events.txt")]
    table = Path(written("n_events.tsv", ""))
    assert event_files(Path("n")) == [table]


@pytest.mark.parametrize("sort", ["continuous/A", "continuous/A/kilosort4", "phy"])
def test_a_sort_inside_a_recordings_folder_is_none_of_its_files(sort):
    own = ["continuous/A/continuous.dat", "continuous/A/timestamps.npy", "structure.oebin"]
    for name in (*own, f"{sort}/params.py", f"{sort}/cluster_group.tsv"):
        Path("raw", name).parent.mkdir(parents=True, exist_ok=True)
        written(f"raw/{name}", "")
    assert sample_files(Path("raw")) == [Path("raw", name) for name in own]


def test_headers_that_lie_apart_from_the_samples_are_among_their_files():
    folder = Path("node/experiment1/recording1")
    folder.mkdir(parents=True)
    for main, names in (
        (folder, [f"{folder}/structure.oebin", "node/settings.xml"]),
        (Path("a_data.xdat"), ["a_data.xdat", "a.xdat.json", "a_timestamps.xdat"]),
    ):
        files = [Path(written(name, "")) for name in names]
        assert sample_files(main) == files
