import shutil

import numpy as np
import pytest
import soundfile
import xarray as xr
from studies import due, metrics, run, tracemill, write_eeg, write_study


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture
def raw(tmp_path):
    folder = tmp_path / "Jo's data"
    folder.mkdir()
    soundfile.write(folder / "tone.wav", 0.1 * np.sin(np.arange(4000.0)), 8000)
    (tmp_path / "study").mkdir()
    return folder


@pytest.mark.workflow
def test_init_writes_a_study_that_runs_as_it_is_and_leaves_the_raw_folder_alone(raw):
    study, before = raw.with_name("study"), listing(raw)
    tracemill(study, "init", raw)
    printed = tracemill(study, "check")
    for text in ("WAV, kind generic", "8000 Hz", "0.5 s in 1 segment", "No problems"):
        assert text in printed
    assert not (study / "results").exists()
    assert f"Report: {study}/results/index.html" in run(study)
    assert metrics(study, "tone")["status"] == "ok"
    assert listing(raw) == before
    shutil.copy(raw / "tone.wav", raw / "later.wav")
    assert list(due(study)) == ["later"]


def test_init_overwrites_nothing_and_refuses_to_write_into_the_raw_folder(raw):
    study = write_study(raw.with_name("study"), [{"path": "mine.edf"}], "seed: 5")
    before = listing(raw.parent)
    assert "left as it is" in tracemill(study, "init", raw, succeeds=False)
    assert "never writes into a raw folder" in tracemill(raw, "init", ".", succeeds=False)
    assert "holds another study" in tracemill(raw.parent, "demo", study, succeeds=False)
    assert listing(raw.parent) == before


def test_check_lists_every_problem_at_once_each_with_its_place(tmp_path):
    for name in ("no_rate", "bad_events", "too_high"):
        write_eeg(tmp_path / f"{name}.npy", 0)
    (tmp_path / "odd.bin").write_bytes(bytes(1001))
    (tmp_path / "empty.edf").touch()
    (tmp_path / "events.tsv").write_text("onset\tduration\ttrial_type\nsoon\t1\tgo\n")
    rows = [
        {"path": "no_rate.npy"},
        {"path": "bad_events.npy", "rate_hz": 100, "events": "events.tsv"},
        {"path": "too_high.npy", "rate_hz": 100},
        {"path": "odd.bin", "rate_hz": 100, "channels": 4, "dtype": "int16"},
        {"path": "empty.edf"},
        {"path": "absent.wav"},
        {"session": "a/b", "path": "too_high.npy"},
    ]
    write_study(
        tmp_path, rows, "overrides: {too_high: {preprocess: {lowpass_hz: 50}}, to_high: {}}"
    )
    printed = tracemill(tmp_path, "check", succeeds=False)
    assert "Traceback" not in printed
    problems = printed.partition("8 problems")[2]
    for text in (
        "rate_hz",
        "events.tsv",
        "Nyquist",
        "odd.bin",
        "empty.edf",
        "absent.wav",
        "line 8",
    ):
        assert text in problems
    assert "Did you mean 'too_high'" in problems


@pytest.mark.parametrize("command", ["check", "run"])
def test_a_bad_config_stops_with_one_plain_message(tmp_path, command):
    write_study(tmp_path, [{"path": "a.edf"}], "preproces: {}")
    printed = tracemill(tmp_path, command, succeeds=False)
    assert "Did you mean 'preprocess'" in printed
    assert "Traceback" not in printed


@pytest.mark.workflow
def test_an_export_goes_back_into_the_sheet(demo, tmp_path):
    study = shutil.copytree(demo, tmp_path / "study")
    inside_raw = "results/demo/rat1_day1/phy"
    assert "raw folder" in tracemill(study, "export", "rat1_day1", inside_raw, succeeds=False)
    tracemill(study, "export", "rat1_day1")
    stored = {"rate_hz": 30000, "channels": 4, "dtype": "int16", "gain": 0.195, "unit": "uV"}
    row = {"session": "curated", "path": "results/demo/rat1_day1/raw.bin"}
    write_study(study, [row | stored | {"spikes": "phy/rat1_day1"}])
    run(study, "results/sessions/curated/spikes.nc")
    sorted_, curated = (
        xr.load_dataset(study / f"results/sessions/{name}/spikes.nc")
        for name in ("rat1_day1", "curated")
    )
    np.testing.assert_allclose(curated.spike_time, sorted_.spike_time, atol=1 / 30000)
    np.testing.assert_array_equal(curated.quality, sorted_.quality)
