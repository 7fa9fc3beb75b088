"""The study's page and table."""

from tracemill.pipeline.job import Job
from tracemill.pipeline.step import Step

STEP = Step(settings=("report",))


def main(job: Job) -> object:
    from tracemill.pipeline.outcome.metrics import publish_metrics
    from tracemill.report.study_page import write_index

    sessions, pooled = publish_metrics(job)
    reason = pooled.get("skipped", "")
    write_index(job.outputs[0].parent, sessions, job.open("pooled"), reason, job.settings.report)
    return {}
