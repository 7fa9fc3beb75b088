"""Files as rigs write them, each with its right reading. They lie beside TRACEMILL_DATA.

A case is a folder with an `expected.json`, whose keys the README beside the cases explains.
"""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from recording_files import samples, session

from tracemill.cli.init import start_study
from tracemill.errors import InputError
from tracemill.io.annotations.events import read_events
from tracemill.io.read_session import analysed, read_session
from tracemill.study import paths
from tracemill.study.load_sheet import read_sheet

CASES = Path(os.environ.get("TRACEMILL_DATA", "absent/data")).resolve().with_name("reading-cases")
NOT_FACTS = {"why", "path", "columns", "source", "or_refusal_naming"}


def test_the_cases_are_there(data):
    assert len(list(CASES.glob("*/expected.json"))) >= 87


def facts_of_recording(case, rows, whole):
    recording, events = analysed(whole), read_events(rows, whole)
    neural = whole.select([i for i, one in enumerate(whole.channels) if one.role == "neural"])
    values, slack_s = samples(neural), max(1.5 / recording.rate_hz, 5e-4)
    yield "rate_hz", pytest.approx(recording.rate_hz, rel=2e-3)
    yield "n_samples", recording.n_samples
    yield "n_segments", len(recording.segments)
    yield "segment_starts_s", pytest.approx(recording.starts_s.tolist(), abs=slack_s)
    yield "n_neural", len(neural.channels)
    yield "has_note", bool(recording.notes)
    yield (
        "max_delay_samples",
        pytest.approx(max(c.delay_samples for c in neural.channels), abs=1e-3),
    )
    yield "event_onsets_s", pytest.approx(sorted(events["onset"].values.tolist()), abs=slack_s)
    yield "event_kinds", len(set(events["trial_type"].values.tolist()))
    yield "segment_labels", events["label"].values.tolist()
    yield "values", [[*at, pytest.approx(values[*at], 1e-4)] for *at, _ in case.get("values", ())]
    if sites := case.get("positions_um"):
        places = np.array([neural.channels[site[0]].position_um[:2] for site in sites])
        moved = (places - places[0] + sites[0][1:]).tolist()
        pairs = zip(sites, moved, strict=True)
        yield "positions_um", [pytest.approx([site[0], *place], abs=0.1) for site, place in pairs]


def facts_of_init(raw):
    start_study(raw)
    listings = read_sheet(paths.SHEET).values()
    assert not [problem for listing in listings for problem in listing.problems]
    recordings = [read_session(listing.rows).recording for listing in listings]
    yield "init_sessions", len(recordings)
    yield "init_recordings", sum(len({s.take for s in one.segments}) for one in recordings)


@pytest.mark.parametrize("name", sorted(file.parent.name for file in CASES.glob("*/expected.json")))
def test_a_case_holds(data, name, tmp_path, monkeypatch):
    case = json.loads((CASES / name / "expected.json").read_text("utf-8"))
    expected, found = {key: case[key] for key in case.keys() - NOT_FACTS}, {}
    if any(not key.startswith("init_") for key in expected):
        monkeypatch.chdir(CASES / name)
        try:
            opened = session({"path": case["path"], **case.get("columns", {})})
        except InputError as refusal:
            if case.get("or_refusal_naming", "\0") not in str(refusal):
                raise
            return
        found |= facts_of_recording(case, *opened)
    if any(key.startswith("init_") for key in expected):
        monkeypatch.chdir(tmp_path)
        found |= facts_of_init(CASES / name / case["path"])
    assert expected == {key: found[key] for key in expected}
