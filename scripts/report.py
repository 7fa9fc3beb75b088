"""A session's figures and page."""

from tracemill.study.job import Job
from tracemill.study.step import EVERYTHING, Step

STEP = Step(
    reads=(EVERYTHING,),
    settings=("report",),
    passes_over="figures",
    outputs=("report.html", "metrics.json", "figures"),
)


def main(job: Job) -> object:
    from tracemill.report.session import write_session_report
    from tracemill.study.metrics import metrics_before, skipped_steps

    metrics = metrics_before(job)
    skipped = skipped_steps(metrics)
    artifacts = {step: job.require(step) for step in job.inputs if step not in skipped}
    folder = job.outputs[0].parent
    return write_session_report(
        folder, folder.name, artifacts, skipped, metrics, job.settings.report, threads=job.threads
    )
