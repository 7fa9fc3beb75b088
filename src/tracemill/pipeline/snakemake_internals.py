"""All that Tracemill takes from Snakemake's `workflow` object, for which there is no public way."""

from typing import Any


def is_submitted(workflow: Any) -> bool:
    """Whether another Snakemake started this one, to run some of its jobs."""
    return not workflow.is_main_process


def is_dry_run(workflow: Any) -> bool:
    return bool(workflow.output_settings.dryrun)


def is_real_run(workflow: Any) -> bool:
    """Whether jobs are to run, and not be listed or drawn. Known once the DAG is being built."""
    return workflow.executor_plugin is not None and not workflow.dryrun


def keep_jobs_in_process(workflow: Any) -> None:
    """`--force-use-threads`, which Snakemake passes on to no submission, and no profile reaches.

    Without it, each step of a shared submission would start a Snakemake of its own. This is the one
    thing that is changed, and only while a submitted job builds its DAG.
    """
    if workflow.remote_exec:
        workflow.execution_settings.use_threads = True
