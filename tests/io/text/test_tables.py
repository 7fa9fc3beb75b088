"""The sheet, an events table and a text recording, as people and spreadsheets save them."""

import re

import numpy as np
import pytest
from recording_files import samples

from tracemill.core.recording import Event
from tracemill.errors import InputError
from tracemill.io.annotations.event_tables import read_event_table
from tracemill.io.read_session import read_recording
from tracemill.io.text.table import read_table, read_text
from tracemill.settings.sheet import Row


def decimal_commas(text):
    return re.sub(r"(?<=\d)\.(?=\d)", ",", text)


def upper_header(text):
    header, rest = text.split("\n", 1)
    return f"{header.upper()}\n{rest}"


def quoted(text):
    return re.sub(r"[^\t\n]+", r'"\g<0>"', text).replace("\t", ",")


FORMS = {
    "clean": lambda text: text.encode(),
    "commas": lambda text: text.replace("\t", ",").encode(),
    "semicolons": lambda text: decimal_commas(text).replace("\t", ";").encode("cp1252"),
    "decimal commas": lambda text: decimal_commas(text).encode(),
    "quoted decimal commas": lambda text: quoted(decimal_commas(text)).encode(),
    "byte-order mark": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "upper case": lambda text: upper_header(text).encode(),
    "titles": lambda text: f"Events of session 3, time and path\n\nDate:\tMay\n{text}".encode(),
    "padded titles": lambda text: f"Session\t\t\n\t\t\n{text}".replace("\t", ";").encode(),
    "empty rows": lambda text: ("\n" + text.replace("\n", "\n\t\t\n\n")).encode(),
    "trailing separators": lambda text: text.replace("\n", "\t\n").replace("\t", ",").encode(),
}


@pytest.fixture(params=FORMS)
def saved(request, tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_bytes(FORMS[request.param](text))
        return tmp_path / "table.csv"

    return save


def test_sheet(saved):
    path = saved(
        "session\tpath\tlabel\trate_hz\tunit\n007\ta b.dat\tNA\t173.61\tµV\n1e3\tc.dat\tü\t2\tV\n"
    )
    table = read_table(path, expect=Row.model_fields)
    assert [Row(**cells) for cells in table.to_dict("records")] == [
        Row(session="007", path="a b.dat", label="NA", rate_hz=173.61, unit="µV"),
        Row(session="1e3", path="c.dat", label="ü", rate_hz=2, unit="V"),
    ]


def test_events(saved):
    path = saved("onset\tduration\ttrial_type\n0.5\t1.25\tleft hand\n1200.125\tn/a\t007\n")
    assert read_event_table(path) == (Event(0.5, 1.25, "left hand"), Event(1200.125, 0, "007"))


@pytest.mark.parametrize("header", ["time\tC3\tC4\n", ""])
def test_recording(saved, header):
    values = np.random.default_rng(0).normal(0, 50, (30, 2)).round(2)
    body = "".join(f"{i / 250:.3f}\t{a}\t{b}\n" for i, (a, b) in enumerate(values))
    recording = read_recording(saved(header + body))
    assert (recording.rate_hz, recording.names) == (250, ["C3", "C4"] if header else ["ch0", "ch1"])
    np.testing.assert_allclose(samples(recording), values, rtol=1e-6)


def test_one_column_is_never_split_and_lines_keep_their_numbers(tmp_path):
    (tmp_path / "a.tsv").write_text("path\n\nraw/a, b.edf\n# raw/old.edf\nraw/c d.edf\n")
    table = read_table(tmp_path / "a.tsv", expect=["path"])
    assert table["path"].to_dict() == {3: "raw/a, b.edf", 5: "raw/c d.edf"}


def test_rows_may_omit_their_last_cells(tmp_path):
    (tmp_path / "a.tsv").write_text("path\tRate Hz\tlayout\na\nb\t5\ttime,channel\nc\n")
    table = read_table(tmp_path / "a.tsv", expect=Row.model_fields)
    assert table.values.tolist() == [["a", "", ""], ["b", "5", "time,channel"], ["c", "", ""]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_in_any_usual_encoding(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes("name: Müller µV\r\n".encode(encoding))
    assert read_text(tmp_path / "a.yaml") == "name: Müller µV\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("onset\tduration\n1,234\t5\n", "could mean 1234 or 1.234"),
        ("onset,trial_type\n1,5,left\n", "line 2: 'left' is in column 3"),
        ("onset\tOnset\n1\t2\n", "two columns called 'onset'"),
        ('onset,trial_type\n1,"left\n2,right\n', "opens on line 2 never closes"),
        ("onset;duration\n1.5;2,5\n", "line 2: '2,5' is not a number"),
        ("onset\tduration\n1\t-2\n", "line 2: the event ends before it starts"),
        ("onset_ms\tduration\n1\t2\n", "names its unit and `duration` does not"),
        ("when\twhat\n1\t2\n", "no `onset` column"),
        ("PK\3\4\0\0\0\0", "not a text file"),
        ("\n\n", "is empty"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_event_table(tmp_path / "a.csv")


def test_event_headers_in_other_words_and_units(tmp_path):
    (tmp_path / "a.csv").write_text("Start (ms),End (ms),Condition,value\n500,750,go,3\n")
    (event,) = read_event_table(tmp_path / "a.csv")
    assert (event.onset_s, event.duration_s, event.label) == (0.5, 0.25, "go")
    assert read_event_table(tmp_path / "a.csv", "value")[0].label == "3"


def test_a_header_is_not_one_name_with_its_commas(tmp_path):
    (tmp_path / "a.csv").write_text("onset_ms,picture,rt\n500,cat,1\n")
    assert list(read_table(tmp_path / "a.csv", expect=["onset"])) == ["onset_ms", "picture", "rt"]
