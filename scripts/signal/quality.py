"""Decide which channels and which time count, on the raw samples."""

from tracemill.pipeline.job import Job
from tracemill.pipeline.step import Step, needs_trace
from tracemill.study.session_info import Derived

STEP = Step(
    settings=("channels", "artefacts", "preprocess.bad_channels", "preprocess.good_channels"),
    sheet=("trace",),
    derived=Derived("tracemill.io.annotations.marks:read_marks", sections=("artefacts",)),
    cost_model="raw",
    skip=needs_trace,
)


def main(job: Job) -> object:
    from tracemill.io.annotations.marks import with_pulses
    from tracemill.io.read_session import analysed, read_session
    from tracemill.io.results.tsv import write_spreadsheet
    from tracemill.quality.assess import assess_quality
    from tracemill.quality.dataset import TABLE_COLUMNS, bad_intervals_table

    settings = job.settings
    recording = read_session(job.rows, settings.channels).recording
    assert recording is not None  # the step is planned only for a trace
    quality = assess_quality(
        analysed(recording),
        settings.artefacts,
        with_pulses(job.derived, recording, settings.artefacts),
        bad_channels=settings.preprocess.bad_channels,
        good_channels=settings.preprocess.good_channels,
        threads=job.threads,
    )
    write_spreadsheet(job.outputs[1], TABLE_COLUMNS, bad_intervals_table(quality))
    return quality
