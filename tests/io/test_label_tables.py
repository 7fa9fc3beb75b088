"""Label tables, events tables and the sheet, understood by what they hold."""

from pathlib import Path

import numpy as np
import pytest
from recording_files import session
from untidy_studies import clip, sessions_of

from tracemill.errors import InputError
from tracemill.io.annotations.events import read_events
from tracemill.settings.epochs import EpochsSettings

FILES = ["raw/run1.wav", "raw/run2.wav", "raw/run10.wav", "raw/run11.wav"]
SHUFFLED = [("run1", "open", "ann"), ("run10", "shut", "bob"), ("run11", "shut", "cy")]
SHUFFLED.append(("run2", "open", "ann"))
LABELS, GROUPS = ["open", "open", "shut", "shut"], ["ann", "ann", "bob", "cy"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def labelled(text, files=FILES, selected="", **columns):
    Path("t.csv").write_text(text)
    rows = ({"path": clip(file, np.zeros(9)), "label_table": f"t.csv{selected}"} for file in files)
    return read_events(*session(*(row | columns for row in rows)))


def listing(header, cell="{}.wav", width=2):
    rows = [",".join([cell.format(name), *rest][:width]) for name, *rest in SHUFFLED]
    return "\n".join([header, *rows])


def values(events, name):
    return events[name].values.tolist()


@pytest.mark.parametrize(
    "header", ["fname,label", "name,label", "Clip,Diagnosis", "Recording ID,y", ""]
)
@pytest.mark.parametrize(
    "cell", ["{}.wav", "{}", "{}.EDF", "raw/{}.wav", "./raw/{}", r"D:\lab\old\{}.WAV"]
)
def test_the_column_that_names_the_files_is_found_whatever_it_is_called(header, cell):
    assert values(labelled(listing(header, cell)), "label") == LABELS


def test_a_first_header_with_a_known_stem_does_not_swallow_the_others():
    assert values(labelled(listing("Recording ID,y,age", width=3)), "label") == LABELS
    assert values(events_of("onset_ms,picture,rt\n500,a,1\n1500,a,2"), "onset") == [0.5, 1.5]


def test_a_part_of_the_name_matches_too():
    files = [f"raw/sub-0{number}_task-rest.wav" for number in (1, 2, 3)]
    text = "participant_id,age,group\nsub-03,1,ill\nsub-01,2,well\nsub-02,3,ill\nsub-04,4,well"
    events = labelled(text, files, ":group")
    assert values(events, "label") == ["well", "ill", "ill"]
    assert values(events, "group") == ["sub-01", "sub-02", "sub-03"]
    assert values(labelled(text, files[1:2], ":group"), "label") == ["ill"]
    with pytest.raises(InputError, match=r"t\.csv:group"):
        labelled(text, files)
    assert values(labelled("id,label\n11,d\n2,b\n1,a\n10,c"), "label") == list("abcd")


def test_files_of_one_name_are_told_apart_by_their_folders():
    files = ["cat/1.wav", "dog/1.wav"]
    assert values(labelled("x,label\ndog/1.wav,b\ncat/1.wav,a", files), "label") == ["a", "b"]
    with pytest.raises(InputError, match="0 rows for 1"):
        labelled("x,label\nowl/1.wav,b\ncat/1.wav,a", files)


@pytest.mark.parametrize("cell", ["{}x.wav", "{}"])
def test_names_that_miss_a_file_are_never_matched_by_position(cell):
    with pytest.raises(InputError, match="column `clip`"):
        labelled(listing("clip,label", cell).replace("run2", "run3"))


def test_a_table_with_no_names_is_matched_by_position_and_says_so():
    events = labelled("state\nopen\nopen\nshut\nshut")
    assert values(events, "label") == LABELS
    assert "natural order" in events.attrs["notes"]


def test_labels_that_are_also_headers_are_not_taken_for_the_header():
    text = listing("id,kind").replace("open", "target").replace("shut", "animal")
    assert values(labelled(text), "label") == ["target", "target", "animal", "animal"]


def test_numbered_trials_are_matched_by_their_number():
    np.save("x_1.npy", np.zeros((3, 20)))
    Path("t.csv").write_text("trial,label\n3,c\n1,a\n2,b")
    row = {"path": "x_1.npy", "layout": "trial,time", "rate_hz": 1, "label_table": "t.csv"}
    assert values(read_events(*session(row)), "label") == list("abc")


@pytest.mark.parametrize("header", ["subject_id", "Patient", "SubjectID", "Animal No.", "mouse"])
def test_subjects_under_other_headers(header):
    assert values(labelled(listing(f"file,label,{header}", width=3)), "group") == GROUPS


def test_a_column_that_may_name_subjects_is_refused_until_it_is_settled():
    text = listing("file,label,who", width=3).replace("cy", "bob")
    with pytest.raises(InputError, match="`who`"):
        labelled(text)
    assert values(labelled(text, selected=":label,who"), "group") == ["ann", "ann", "bob", "bob"]
    assert "not used: who" in labelled(text, selected=":label,none").attrs["notes"]
    assert "not used: who" in labelled(text, group="one").attrs["notes"]
    assert "who" not in labelled(text.replace("who", "note who")).attrs["notes"]
    assert "not used: age" in labelled(text.replace("who", "age")).attrs["notes"]


def test_two_columns_that_could_hold_the_labels_are_named():
    with pytest.raises(InputError, match="state or site"):
        labelled(listing("file,state,site", width=3).replace("cy", "bob"))


def test_a_column_of_train_and_test_is_the_fold_whatever_it_is_called():
    text = listing("file,label,use", width=3).replace("ann", "Train").replace("bob", "test")
    assert values(labelled(text.replace("cy", "Train")), "fold") == [
        "Train",
        "Train",
        "test",
        "Train",
    ]


def test_merged_subjects_are_filled_down_and_merged_labels_refused():
    text = "file,label,subject\nrun1,a,ann\nrun2,{},\nrun10,b,bob\nrun11,{},"
    assert values(labelled(text.format("b", "n/a")), "group") == ["ann", "ann", "bob", "bob"]
    assert values(labelled(text.format("n/a", "NA")), "label") == ["a", "", "b", ""]
    with pytest.raises(InputError, match=r"`label` is filled once .* merged"):
        labelled(text.format("", ""))


@pytest.mark.parametrize("column", ["label", "session"])
def test_the_sheet_refuses_a_merged_column_in_which_blanks_have_a_meaning(column):
    cells = zip(FILES, ["a", "", "b", ""], strict=True)
    with pytest.raises(InputError, match=f"`{column}` is filled once"):
        sessions_of([{"path": clip(file, np.zeros(9)), column: cell} for file, cell in cells])


def test_the_sheet_has_one_spelling_and_fills_only_lines_of_a_kind():
    paths = [clip(name, np.zeros(9)) for name in ("a.wav", "b.wav", "c.flac", "d.wav")]
    groups, labels = ["Rat1", "", "", "Rat2"], ["Open", "open", "open", "o pen"]
    lines = zip("abcd", paths, groups, labels, strict=True)
    found = sessions_of(
        [dict(zip(("session", "path", "group", "label"), c, strict=True)) for c in lines]
    )
    assert [rows[0].group for rows in found.values()] == ["Rat1", "Rat1", None, "Rat2"]
    assert {rows[0].label for rows in found.values()} == {"open"}


def events_of(text, selected="", files=("a.wav",), **epochs):
    Path("e.csv").write_text(text)
    rows = (
        {"path": clip(file, np.zeros(60 * 256)), "events": f"e.csv{selected}"} for file in files
    )
    return read_events(*session(*rows), EpochsSettings(**epochs))


@pytest.mark.parametrize("header", ["stimulus", "Picture"])
@pytest.mark.parametrize("names", [["face", "house"], ["1", "2"]])
def test_the_only_column_that_could_name_the_events_does(header, names):
    rows = [f"{i},0.4,{names[i % 2]},0.{i}1,S1" for i in range(6)]
    events = events_of("\n".join([f"onset,duration,{header},rt,subject", *rows]))
    assert values(events, "trial_type") == names * 3


def test_several_columns_that_could_name_the_events_are_a_choice():
    text = "onset,side,colour\n1,left,red\n2,Left,blue\n3,right,red\n4,left,blue\n5,right,red"
    with pytest.raises(InputError, match="side or colour"):
        events_of(text)
    assert set(values(events_of(text, ":side"), "trial_type")) == {"left", "right"}
    assert set(values(events_of(text, ":none"), "trial_type")) == {"event"}
    assert set(values(events_of(text, by=["side"]), "epoch_condition")) == {"left", "right"}


def test_one_table_for_several_files_gives_each_its_own_events():
    text = "recording,onset,trial_type\nb,1,x\na,2,y\nc,3,z\nb,4,x"
    events = events_of(text, files=["a.wav", "b.wav"])
    assert (values(events, "onset"), values(events, "trial_type")) == ([2, 61, 64], list("yxx"))
    with pytest.raises(InputError, match=r"not d\.wav"):
        events_of("file,onset\na.wav,1\nb.wav,2", files=["d.wav"])


def test_times_in_milliseconds_are_refused_until_the_header_says_so():
    rows = "\n".join(f"{2000 * index},go" for index in range(30))
    with pytest.raises(InputError, match=r"Only 1 of the 30 .*onset_ms"):
        events_of(f"onset,trial_type\n{rows}")
    assert values(events_of(f"onset_ms,trial_type\n{rows}"), "onset") == list(range(0, 60, 2))
    with pytest.raises(InputError, match="duration_ms"):
        events_of("onset,duration\n1,500\n3,500\n5,500")
    Path("a_events.tsv").write_text(f"onset,trial_type\n{rows}".replace(",", "\t"))
    with pytest.raises(InputError, match="onset_ms"):
        session({"path": "a.wav"})


def test_merged_event_names_are_refused():
    with pytest.raises(InputError, match="`trial_type` is filled once"):
        events_of("onset,trial_type\n1,a\n2,\n3,\n4,b\n5,\n6,")
