import numpy as np
import pandas as pd
import pytest
from recording_files import samples

from tracemill.errors import InputError
from tracemill.io.read_session import read_recording

VALUES = np.random.default_rng(0).normal(0, 20, 600).round(2)
COUNT = np.arange(600)
DATES = pd.Timestamp("2024-02-29 23:59:58") + pd.to_timedelta(4 * COUNT, "ms")


def read(tmp_path, text, **columns):
    (tmp_path / "a.txt").write_text(text)
    return read_recording(tmp_path / "a.txt", **columns)


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("t", COUNT / 250),
        ("Time (ms)", 4 * COUNT),
        ("time_us", 4000 * COUNT),
        ("timestamp", 1_700_000_000 + COUNT / 250),
        ("unix", 1_700_000_000_000 + 4 * COUNT),
        ("when", DATES),
        ("clock", DATES.strftime("%d.%m.%Y %H:%M:%S.%f")),
        ("clock", DATES.strftime("%I:%M:%S.%f %p")),
    ],
)
def test_a_time_column_gives_the_rate_and_only_signals_are_channels(tmp_path, name, times):
    columns = {"packet": COUNT % 256, name: times, "Cz (mV)": VALUES, "state": "eyes open"}
    recording = read(tmp_path, pd.DataFrame(columns).to_csv())
    assert (recording.names, recording.rate_hz, len(recording.segments)) == (["Cz"], 250, 1)
    np.testing.assert_allclose(samples(recording)[:, 0], 1000 * VALUES, rtol=1e-6)


def test_whole_steps_need_a_rate_and_then_show_the_gaps(tmp_path):
    text = pd.DataFrame({"time": 4 * COUNT + 1000 * (COUNT >= 100), "x": VALUES}).to_csv(
        index=False
    )
    with pytest.raises(InputError, match="seconds, milliseconds or samples"):
        read(tmp_path, text)
    assert [s.start_s for s in read(tmp_path, text, rate_hz=250).segments] == pytest.approx(
        [0, 1.4]
    )


def test_a_skipping_counter_marks_dropped_packets(tmp_path):
    table = pd.DataFrame({"Sample Index": COUNT % 256, "x": VALUES}).drop(range(250, 260))
    recording = read(tmp_path, "%Sample Rate = 0.5 kHz\n" + table.to_csv(index=False))
    assert [(s.start_s, s.n_samples) for s in recording.segments] == [(0, 250), (0.52, 340)]


def test_a_row_of_units_and_chosen_columns(tmp_path):
    text = "Time\tA\tB\nms\tmV\tpA\n" + "".join(f"{i}\t{i % 3}\t{i % 2}\n" for i in range(20))
    recording = read(tmp_path, text, variable="B,A")
    assert [(c.name, c.unit) for c in recording.channels] == [("B", "pA"), ("A", "µV")]
    assert (recording.rate_hz, samples(recording)[5].tolist()) == (1000, [1, 2000])


@pytest.mark.parametrize("blank", ["", ","])
def test_a_column_of_rare_notes_is_no_channel(tmp_path, blank):
    rows = [f"{i / 100},{x}{',moved' if i == 500 else blank}" for i, x in enumerate(VALUES)]
    assert read(tmp_path, "\n".join(["time,Cz,note", *rows])).names == ["Cz"]


def test_spaces_between_numbers_with_decimal_commas(tmp_path):
    recording = read(tmp_path, "1,5 -2,25\n3,5 4\n0,5 6,75\n", rate_hz=1)
    assert samples(recording).tolist() == [[1.5, -2.25], [3.5, 4], [0.5, 6.75]]


def test_missing_values_keep_their_place(tmp_path):
    recording = read(tmp_path, "1.5,2\n,3\nNaN,n/a\n,\n4,5\n", rate_hz=1)
    np.testing.assert_array_equal(samples(recording), [[1.5, 2], [np.nan, 3], [np.nan] * 2, [4, 5]])


def test_one_comma_in_each_row_is_decided_by_evidence_or_by_the_sheet(tmp_path):
    def values(text, **columns):
        return samples(read(tmp_path, text, rate_hz=1, **columns)).tolist()

    assert values("1,5\n-0,25\n3,5\n") == [[1.5], [-0.25], [3.5]]
    assert values("1,5\n2,-25\n3,5\n") == [[1, 5], [2, -25], [3, 5]]
    assert values("1,5\n2,25\n3,5\n", channels=1) == [[1.5], [2.25], [3.5]]
    assert values("1,5\n2,25\n3,5\n", channels=2) == [[1, 5], [2, 25], [3, 5]]
    with pytest.raises(InputError, match="decimal comma, or two channels"):
        values("1,5\n2,25\n3,5\n")


@pytest.mark.parametrize("line", [2, 40, 500])
@pytest.mark.parametrize(
    "damage", ["1.5,oops", "#DIV/0!,2.5", "1.5,2.5,3.5", "1.5,2.5,3.5,4.5,5.5"]
)
def test_a_bad_row_is_named(tmp_path, line, damage):
    lines = ["a,b", *(f"{value},{-value}" for value in VALUES)]
    lines[line - 1] = damage
    with pytest.raises(InputError, match=f"line {line}:"):
        read(tmp_path, "\n".join(lines), rate_hz=1)


def test_a_long_file_is_parsed_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("tracemill.io.text.recording.BLOCK_VALUES", 5000)
    values = np.random.default_rng(1).integers(-999, 999, (20000, 3))
    np.savetxt(tmp_path / "a.dat", values, "%6d")
    segment = read_recording(tmp_path / "a.dat", rate_hz=1).segments[0]
    np.testing.assert_array_equal(segment.read(), values)
    np.testing.assert_array_equal(segment.read(12345, 12350), values[12345:12350])


@pytest.mark.parametrize("layout", ["trial,time", "channel,time"])
def test_rows_as_trials_or_channels(tmp_path, layout):
    rows = VALUES.reshape(3, -1)
    recording = read(tmp_path, pd.DataFrame(rows).to_csv(), rate_hz=1, layout=layout)
    expected = rows.T if layout == "channel,time" else VALUES[:, None]
    np.testing.assert_allclose(samples(recording), expected, rtol=1e-6)


@pytest.mark.parametrize("first", ["=SUM(A1)", "EEG:Fp1"])
def test_a_first_name_that_looks_like_a_setting_is_a_name(tmp_path, first):
    text = f"Subject: 4,left\n{first},b\n" + "0.5,1.5\n2.5,0.1\n1.5,0.7\n" * 9
    assert read(tmp_path, text, rate_hz=10).names == [first, "b"]
