import os
import pty
import subprocess
import sys

import pytest

from snakemake_logger_plugin_tracemill.progress import Progress

SNAKEFILE = """
rule all:
    input: expand("{session}/report", session=["rat1", "[bold]rat2"]), config.get("more", [])

rule signal:
    output: touch("{session}/signal")
    log: "{session}/signal.log"
    run:
        if wildcards.session == config.get("broken"):
            raise ValueError("The file is truncated.")

rule report:
    input: "{session}/signal"
    output: touch("{session}/report")

rule own:
    output: "own"
    run: raise KeyError("a user's mistake")
"""
COMMAND = [sys.executable, "-m", "snakemake", "--logger", "tracemill", "--cores", "1"]
OPTIONS = ["--force-use-threads", "--keep-going", "--scheduler", "greedy"]


@pytest.fixture
def study(tmp_path):
    (tmp_path / "Snakefile").write_text(SNAKEFILE)
    return tmp_path


def run(folder, *arguments):
    command = [*COMMAND, *OPTIONS, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout + done.stderr


def test_a_dry_run_lists_the_steps_of_each_session(study):
    code, output = run(study, "-n")
    assert code == 0
    assert output.splitlines() == [
        "Dry run: 4 steps would run. `tracemill check` says why.",
        "  [bold]rat2, rat1: signal, report",
    ]


def test_a_failed_step_takes_one_line_and_the_others_go_on(study):
    code, output = run(study, "--config", "broken=rat1")
    lines = output.splitlines()
    assert code != 0
    assert len(lines) == 3, output
    assert "FAILED rat1: signal. The file is truncated." in lines
    assert any(line.startswith("[2/4] [bold]rat2: report") for line in lines)


def test_the_error_of_a_rule_with_no_log_is_shown_whole(study):
    code, output = run(study, "--config", "more=own")
    assert code != 0
    assert "a user's mistake" in output
    assert "Error in rule own" in output


def test_a_workflow_error_is_not_swallowed(study):
    code, output = run(study, "--config", "more=nowhere")
    assert code != 0
    assert "MissingInputException" in output
    assert "nowhere" in output


def test_a_terminal_gets_a_bar_and_one_line_for_each_session(study):
    reader, writer = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        [*COMMAND, *OPTIONS], cwd=study, stderr=writer, env=environment
    ) as process:
        os.close(writer)
        shown = b""
        try:
            while block := os.read(reader, 4096):
                shown += block
        except OSError:  # How Linux says that the other end has closed.
            os.close(reader)
    assert process.returncode == 0
    assert "/4 steps" in shown.decode()
    assert "[bold]rat2: signal, report" in shown.decode()
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l"), "the cursor is shown again"


def start_sessions(count):
    progress = Progress(brief=False)
    progress.total = 3 * count
    for job in range(progress.total):
        progress.start(job, f"s{job // 3:03}", ("signal", "spectra", "report")[job % 3])
    return progress


def test_200_sessions_take_one_line_each():
    progress = start_sessions(200)
    lines = [line for job in range(599) for line in progress.finish(job)]
    assert len(lines) == 199
    assert lines[0].startswith("[  3/600] s000: signal, spectra, report (")
    assert progress.remainder()[0].startswith("[599/600] s199: signal, spectra (")


def test_a_dry_run_of_200_like_sessions_takes_two_lines():
    assert start_sessions(200).plan()[1:] == [
        "  s000, s001, s002, s003, s004, s005 and 194 more sessions: signal, spectra, report"
    ]
