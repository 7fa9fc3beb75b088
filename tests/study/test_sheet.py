import random

import pytest
from studies import write_study

from tracemill.errors import InputError
from tracemill.study import paths
from tracemill.study.load_sheet import read_sheet


@pytest.fixture
def sheet(tmp_path, monkeypatch):
    """Reads these rows as the sheet of a study that holds these (empty) files."""
    monkeypatch.chdir(tmp_path)

    def read(files, rows):
        for name in files:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        write_study(tmp_path, rows)
        return read_sheet(paths.SHEET)

    return read


def names(listing):
    return [row.path.rpartition("/")[2] for row in listing.rows]


def test_a_session_placeholder_makes_sessions_and_fills_other_columns(sheet, tmp_path):
    files = ["raw/a/10.edf", "raw/a/2.edf", "raw/007/1.edf", "raw/a/._2.edf"]
    sessions = sheet(files, [{"path": "raw/{session}/*.edf", "events": "notes/{session}.tsv"}])
    assert list(sessions) == ["007", "a"]
    assert names(sessions["a"]) == ["2.edf", "10.edf"]
    assert sessions["007"].rows[0].events == str(tmp_path / "notes/007.tsv")


def test_a_labelled_line_is_one_session_named_after_its_last_fixed_folder(sheet):
    files = ["raw/bonn/A/1.txt", "raw/bonn/B/2.TXT"]
    (listing,) = (sessions := sheet(files, [{"path": "raw/bonn/{label}/*.txt"}])).values()
    assert list(sessions) == ["bonn"]
    assert [row.label for row in listing.rows] == ["A", "B"]
    assert not listing.problems


def test_placeholders_within_a_name_take_as_little_as_they_can(sheet):
    (row,) = sheet(["d/3_jo_1_b.wav"], [{"path": "d/{label}_{group}_*.wav"}])["d"].rows
    assert (row.label, row.group) == ("3", "jo")


def test_unlabelled_recordings_are_sessions_named_by_their_stems(sheet):
    files = ["raw/x/Cricket Song.edf", "raw/y/z/Jo's.edf", "results/sessions/s/old.edf"]
    assert list(sheet(files, [{"path": "**/*.edf"}])) == ["Cricket Song", "Jo_s"]


def test_names_that_exist_are_literal_and_backslashes_separate_folders(sheet):
    sessions = sheet(["raw [1]/{x}/a.edf"], [{"path": "raw [1]\\{x}\\?.edf"}])
    assert names(sessions["a"]) == ["a.edf"]


def test_a_variable_stays_with_each_match(sheet):
    assert names(sheet(["r/a.mat"], [{"path": "r/*.mat:lfp"}])["a"]) == ["a.mat:lfp"]


def test_the_order_of_lines_changes_nothing(sheet):
    files = [f"raw/{index}.edf" for index in range(12)]
    rows = [{"session": f"s{index % 3}", "path": path} for index, path in enumerate(files)]
    expected = {name: listing.rows for name, listing in sheet(files, rows).items()}
    for seed in range(5):
        shuffled = sheet([], random.Random(seed).sample(rows, len(rows)))
        assert [(name, item.rows) for name, item in shuffled.items()] == list(expected.items())


@pytest.mark.parametrize(
    ("rows", "session", "message"),
    [
        ([{"path": "raw/*/x.edf"}], "x", "Fill the `session` column"),
        ([{"path": "raw/a/x.edf"}, {"session": "x", "path": "raw/b/x.edf"}], "x", "a given name"),
        ([{"session": "../up", "path": "raw/a/x.edf"}], "line-3", "not a safe folder name"),
        ([{"session": "s", "path": "raw/*.wav"}], "s", "no recording matches"),
        ([{"session": "s", "path": "raw/{lable}/x.edf"}], "s", "Did you mean 'label'"),
        ([{"path": "raw/a/x.edf", "rate_hz": "fast"}], "x", "line 3: rate_hz"),
        ([{"path": "raw/a/x.edf", "rate_hz": "30,000"}], "x", "30000 or 30.000"),
        ([{"session": "s", "path": "raw/a/x.edf"}] * 2, "s", "twice"),
        ([{"session": "GOOD", "path": "raw/a/x.edf"}], "GOOD", "letter case"),
        ([{"session": "s", "path": "."}], "s", "Move the study out"),
        ([{"session": "s", "label": "x"}], "s", "`path` is blank"),
    ],
)
def test_a_bad_line_is_a_problem_of_its_own_session(sheet, rows, session, message):
    files = ["raw/a/x.edf", "raw/b/x.edf", "raw/good.edf", "raw/other.edf"]
    sessions = sheet(files, [{"path": "raw/good.edf"}, *rows, {"path": "raw/other.edf"}])
    assert message in " ".join(sessions[session].problems)
    assert not sessions["other"].problems


def test_an_unknown_column_is_refused_with_the_nearest(sheet):
    with pytest.raises(InputError, match="Did you mean 'rate_hz'"):
        sheet([], [{"path": "a.npy", "rate": "1"}])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_sheet_saved_by_a_spreadsheet_equals_the_clean_one(sheet, encoding):
    row = {"session": "007", "path": "a.npy", "kind": "field", "rate_hz": "173.61", "unit": "µV"}
    clean = sheet(["a.npy"], [row])
    lines = [
        "My study;;;;;",
        ";;;;;",
        "Session;PATH;Kind;Rate_Hz;Unit;Remarks",
        "007;a.npy;Field;173,61;µV;good day",
    ]
    saved = "\r\n".join([*lines, ";;;;;"])
    paths.SHEET.write_bytes(saved.encode(encoding))
    assert read_sheet(paths.SHEET)["007"].rows == clean["007"].rows
