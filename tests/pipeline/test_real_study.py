"""Public recordings with known answers, from the sheet to the reports."""

import json

import pandas as pd
import pytest
from studies import artifact, metrics, run, tracemill, write_study

ALPHA_RATIOS = {"S001": 11.5, "S002": 9.2, "S003": 15.3}


@pytest.fixture(scope="module")
def study(data, tmp_path_factory):
    locust = {"rate_hz": 15000, "channels": 4, "dtype": "int16", "offset": 2056}
    fly = data / "fly-h1/c1p8.mat"
    rows = [
        {"session": "locust", "path": data / "locust-tetrode/*.raw"} | locust,
        {"session": "motor", "path": data / "eegmmidb/S001/S001R06.edf"},
        {"session": "motor", "path": data / "eegmmidb/S001/S001R1?.edf"},
        {"session": "fly", "stimulus": f"{fly}:stim", "spike_counts": f"{fly}:rho"},
    ]
    rows[-1]["stimulus_rate_hz"] = 500
    for label, number in (("open", 1), ("closed", 2)):
        path = data / "eegmmidb/{group}" / f"*R0{number}.edf"
        rows.append({"session": f"{{group}}_{label}", "path": path, "label": label})
    config = "overrides: {motor: {classify: {classes: [T1, T2], trial_s: [1, 4]}}}"
    folder = write_study(tmp_path_factory.mktemp("real"), rows, config)
    run(folder)
    return folder


def test_a_study_of_mixed_recordings_gives_their_known_answers(study):
    assert (artifact(study, "locust", "spikes").quality == "good").sum() >= 3

    average = artifact(study, "fly", "encoding").sta.squeeze()
    assert -0.0301 <= average.idxmax("lag") <= -0.0279

    for person, ratio in ALPHA_RATIOS.items():
        closed, open_ = (
            artifact(study, f"{person}_{state}", "spectra")
            .psd.sel(channel=["O1..", "Oz..", "O2.."], frequency=slice(8, 13))
            .mean()
            for state in ("closed", "open")
        )
        assert closed / open_ == pytest.approx(ratio, rel=0.1)

    motor = metrics(study, "motor")["classify"]
    assert motor["balanced_accuracy"] > 0.75
    assert motor["p_value"] < 0.05
    assert json.loads((study / "results/study/metrics.json").read_text())["status"] == "ok"
    assert len(list(study.glob("results/sessions/*/report.html"))) == 9


def test_init_takes_every_format_to_a_report(data, tmp_path):
    tracemill(tmp_path, "init", data / "formats")
    sheet = pd.read_csv(tmp_path / "config/sessions.tsv", sep="\t", dtype=str).fillna("")
    # Two MATLAB exports hold bare arrays, so a user has to fill their blanks.
    sheet.loc[sheet.path.str.endswith("uneven_samp.mat"), "rate_hz"] = "100"
    bare = sheet.path.str.endswith("bdf_eeglab.mat")
    sheet.loc[bare, ["rate_hz", "layout"]] = ["2048", "channel,time"]
    run(write_study(tmp_path, sheet.to_dict("records")))
    sessions = [path.name for path in (tmp_path / "results/sessions").iterdir()]
    assert len(sessions) == 40
    assert {metrics(tmp_path, name)["status"] for name in sessions} == {"ok"}
