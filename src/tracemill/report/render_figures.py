"""Drawing many figures into a folder, on several processes where that pays."""

import base64
import gc
import logging
import multiprocessing
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import xarray as xr
from matplotlib.figure import Figure

from tracemill.errors import NotApplicable
from tracemill.io.results.ledger import replace_files
from tracemill.numerics.processes import end_with_parent
from tracemill.report.elements import Plot
from tracemill.report.plotting.image_files import image_bytes
from tracemill.report.plotting.style import house_style
from tracemill.settings.steps.report import ReportSettings

FIGURES_A_PROCESS = 4
"""Starting a process costs about as much as one figure, so each should get several."""


@dataclass(frozen=True)
class FigureJob:
    """A figure to draw. `others` are the session's artifacts, by step."""

    section: str
    plot: Plot
    dataset: xr.Dataset
    others: Mapping[str, xr.Dataset]

    @property
    def stem(self) -> str:
        return f"{self.section}_{self.plot.name}"

    def draw(self) -> Figure:
        return self.plot.draw(self.dataset, **{use: self.others.get(use) for use in self.plot.uses})


@dataclass(frozen=True)
class RenderedFigure:
    """A drawn figure, or the reason why there is none. `fault` marks an error in Tracemill."""

    section: str
    stem: str
    title: str
    reading: str
    files: Mapping[str, bytes]
    size: tuple[int, int] = (0, 0)
    reason: str = ""
    fault: bool = False
    unsaved: tuple[str, ...] = ()
    """Its files whose names the user's own files have."""

    @property
    def data_url(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.files['png']).decode()}"


def render_figures(
    jobs: Sequence[FigureJob], folder: Path, settings: ReportSettings, threads: int = 1
) -> list[RenderedFigure]:
    """Draw the figures and save them in `folder`, in place of those saved there before."""
    processes = min(threads, len(jobs) // FIGURES_A_PROCESS)
    with house_style(), _collector_paused():
        if processes > 1 and sys.platform == "linux":
            rendered = _draw_forked(jobs, settings, processes)
        else:
            rendered = [_draw(job, settings) for job in jobs]
    files = {f"{one.stem}.{kind}": data for one in rendered for kind, data in one.files.items()}
    taken = replace_files(folder, files)
    return [
        replace(figure, unsaved=tuple(name for name in taken if Path(name).stem == figure.stem))
        for figure in rendered
    ]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Full collections scan every loaded library, for a fifth of the drawing time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _draw(job: FigureJob, settings: ReportSettings) -> RenderedFigure:
    gc.collect(0)  # Frees the last figure, all of which is still in the youngest generation.
    words = (job.section, job.stem, job.plot.title, job.plot.reading)
    try:
        figure = job.draw()
        kinds = dict.fromkeys(["png", *settings.formats])
        files: dict[str, bytes] = {kind: image_bytes(figure, kind, settings.dpi) for kind in kinds}
    except NotApplicable as reason:
        return RenderedFigure(*words, {}, reason=str(reason))
    except Exception as error:
        # One figure must not cost the user the rest of the page, which names the fault instead.
        logging.getLogger(__name__).exception("The figure %s could not be drawn.", job.stem)
        return RenderedFigure(*words, {}, reason=f"{type(error).__name__}: {error}", fault=True)
    width, height = (round(100 * size) for size in figure.get_size_inches())
    return RenderedFigure(*words, files, (width, height))


_inherited: list[tuple[FigureJob, ReportSettings]] = []
"""In a forked process, the work that it took over from its parent without any pickling."""


def _draw_forked(
    jobs: Sequence[FigureJob], settings: ReportSettings, count: int
) -> list[RenderedFigure]:
    for job in jobs:
        for dataset in (job.dataset, *job.others.values()):
            dataset.close()  # xarray opens it again on demand, so no process shares a file handle.
    work = [(job, settings) for job in jobs]
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _adopt, (work,)) as pool:
        return list(pool.map(_draw_inherited, range(len(work))))


def _adopt(work: list[tuple[FigureJob, ReportSettings]]) -> None:
    _inherited.extend(work)
    end_with_parent()


def _draw_inherited(index: int) -> RenderedFigure:
    return _draw(*_inherited[index])
