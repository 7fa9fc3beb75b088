"""Turning Snakemake's log records into progress lines. What is not known here is passed on."""

import logging
import re
import sys
from typing import TYPE_CHECKING, Any

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

from snakemake_logger_plugin_tracemill.progress import STUDY, TARGET_RULE, Progress

if TYPE_CHECKING:
    from snakemake_logger_plugin_tracemill.live import LiveView

ROUTINE_EVENTS = {
    LogEvent.WORKFLOW_STARTED,
    LogEvent.RESOURCES_INFO,
    LogEvent.JOB_STARTED,
    LogEvent.GROUP_INFO,
    LogEvent.PROGRESS,
}
ROUTINE_MESSAGES = re.compile(
    r"Using (shell|.*profile)|Assuming unrestricted|host:|Building DAG|Select jobs|Complete log"
    r"|Conda environments:|Group jobs:|Singularity containers:|Elapsed time|Reasons:"
    r"|Shutting down|Touching output|This was a dry-run|\d+ jobs have .*provenance"
    r"|Job failed, going on|Removing output files|Exiting because a job"
    r"|WorkflowError:\s+At least one job did not"
)
"""Scheduling chatter, and the echoes of a failure that already has its own line."""

LONGEST_CAUSE = 200


class LogHandler(LogHandlerBase):
    writes_to_stream = True
    writes_to_file = False
    has_filter = False
    has_formatter = False
    needs_rulegraph = False

    def __post_init__(self) -> None:
        self._stream = sys.stdout if self.common_settings.stdout else sys.stderr
        self._progress = Progress(brief=self._stream.isatty())
        self._view: LiveView | None = None
        # A job's exception is logged just before the record that says which job it was.
        self._exceptions: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        fields: dict[str, Any] = vars(record)
        event = fields.get("event")
        if self.common_settings.verbose:
            self._pass_on(record)
        elif event == LogEvent.RUN_INFO:
            self._begin(fields["stats"])
        elif event == LogEvent.JOB_INFO:
            session = fields["wildcards"].get("session")
            self._progress.start(fields["jobid"], session, fields["rule_name"])
        elif event == LogEvent.JOB_FINISHED:
            self._say(*self._progress.finish(fields["job_id"]))
        elif event == LogEvent.JOB_ERROR:
            self._report_failure(record)
        elif event == LogEvent.GROUP_ERROR:
            self._say(*(f"Cluster log: {log}" for log in fields["aux_logs"]), style="red")
        elif event == LogEvent.ERROR and fields.get("exception") == "RuleException":
            self._exceptions.append(record.getMessage())
        elif event not in ROUTINE_EVENTS and not ROUTINE_MESSAGES.match(record.getMessage()):
            self._pass_on(record)

    def close(self) -> None:
        if self._view is not None:
            self._view.stop()
            self._view = None
        progress, self._progress = self._progress, Progress(brief=True)
        self._say(*(progress.plan() if self.common_settings.dryrun else progress.remainder()))
        while self._exceptions:
            self._say(self._exceptions.pop(0))
        super().close()

    def _begin(self, jobs_by_rule: dict[str, int]) -> None:
        self._progress.order = list(jobs_by_rule)
        self._progress.total = jobs_by_rule["total"] - jobs_by_rule.get(TARGET_RULE, 0)
        if self._stream.isatty() and not self.common_settings.dryrun and self._view is None:
            # Snakemake imports every plugin at every start, so rich waits until it is needed.
            from snakemake_logger_plugin_tracemill.live import LiveView

            self._view = LiveView(self._progress, self._stream, not self.common_settings.nocolor)

    def _report_failure(self, record: logging.LogRecord) -> None:
        """One line for a job that has a log. For any other, this is the only account there is."""
        fields = vars(record)
        job = self._progress.drop(fields["jobid"])
        exception = self._exceptions.pop(0) if self._exceptions else ""
        if self.common_settings.show_failed_logs or not fields["log"]:
            self._say(exception, style="red")
            self._pass_on(record)
            return
        cause = _cause(exception) or (fields["rule_msg"] or "").strip().partition("\n")[0]
        if not cause or len(cause) > LONGEST_CAUSE:
            cause = f"See {fields['log'][0]}"
        session = job.session if job else STUDY
        self._say(f"FAILED {session}: {fields['rule_name']}. {cause}", style="red")

    def _pass_on(self, record: logging.LogRecord) -> None:
        style = {logging.ERROR: "red", logging.WARNING: "yellow"}.get(record.levelno, "")
        self._say(self.format(record), style=style)

    def _say(self, *lines: str, style: str = "") -> None:
        for line in filter(None, lines):
            if self._view is None:
                print(line, file=self._stream, flush=True)
            else:
                self._view.say(line, style)


def _cause(exception: str) -> str:
    """The message in a RuleException's text, which follows the line that gives the place."""
    found = re.search(r", line \d+:\n(.+)", exception)
    return found[1].strip() if found else ""
