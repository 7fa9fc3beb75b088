"""The study's page and table."""

from tracemill.study.job import Job
from tracemill.study.step import Step

STEP = Step(
    reads=("report", "pooled"),
    settings=("report",),
    outputs=("index.html", "metrics.tsv", "study/metrics.json"),
    scope="study",
)


def main(job: Job) -> object:
    from tracemill.report.index import write_index
    from tracemill.study.metrics import publish_metrics

    sessions, pooled = publish_metrics(job)
    reason = pooled.get("skipped", "")
    write_index(job.outputs[0].parent, sessions, job.open("pooled"), reason, job.settings.report)
    return {}
