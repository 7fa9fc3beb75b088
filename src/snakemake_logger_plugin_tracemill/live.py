"""The bottom of an interactive terminal: a bar, and the steps running in each session."""

import time
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from snakemake_logger_plugin_tracemill.progress import Progress, clock

SESSIONS_SHOWN = 8


class LiveView:
    def __init__(self, progress: Progress, stream: TextIO, colour: bool) -> None:
        self._progress = progress
        self._started = time.monotonic()
        self._console = Console(file=stream, no_color=not colour)
        self._live = Live(console=self._console, get_renderable=self._render, transient=True)
        self._live.start()

    def say(self, line: str, style: str) -> None:
        """Print above the bar. As `Text`, brackets in a name are not taken for markup."""
        self._console.print(Text(line, style), soft_wrap=True)

    def stop(self) -> None:
        self._live.stop()

    def _render(self) -> RenderableType:
        progress = self._progress
        bar = Table.grid(padding=(0, 1))
        elapsed = clock(time.monotonic() - self._started)
        bar.add_row(
            ProgressBar(max(progress.total, 1), progress.done, width=30, complete_style="blue"),
            Text(f"{progress.done}/{progress.total} steps, {elapsed}"),
        )
        sessions = list(progress.by_session().items())
        lines = [
            Text.assemble(
                (f"  {session}: ", "bold"),
                ", ".join(f"{job.step} ({clock(job.elapsed_s)})" for job in jobs),
                no_wrap=True,
                overflow="ellipsis",
            )
            for session, jobs in sessions[:SESSIONS_SHOWN]
        ]
        if len(sessions) > SESSIONS_SHOWN:
            lines.append(Text(f"  and {len(sessions) - SESSIONS_SHOWN} more sessions"))
        return Group(bar, *lines)
