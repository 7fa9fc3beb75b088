"""Train and score classifiers on held-out folds."""

from tracemill.pipeline.job import Job
from tracemill.pipeline.step import Step

STEP = Step(settings=("seed", "classify"))


def main(job: Job) -> object:
    from tracemill.decoding.within_session import evaluate_classifiers

    return evaluate_classifiers(
        job.require("features"), job.settings.classify, seed=job.settings.seed, threads=job.threads
    )
