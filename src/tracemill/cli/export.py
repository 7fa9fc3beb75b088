"""`tracemill export`: a session's units, for curation in Phy."""

from pathlib import Path

from tracemill.errors import InputError, NotApplicable
from tracemill.io.export.phy import export_phy
from tracemill.io.read_session import analysed, read_session
from tracemill.messages import suggestion
from tracemill.pipeline.plan import make_plan
from tracemill.pipeline.provenance.records import is_current
from tracemill.settings.sheet import split_reference
from tracemill.study import paths


def export_session(name: str, folder: Path) -> str:
    sessions = make_plan(thorough=True).sessions
    if name not in sessions:
        raise InputError(f"{paths.sheet()} has no session '{name}'. {suggestion(name, sessions)}")
    session = sessions[name]
    if "spikes" not in session.jobs:
        raise InputError("\n".join(session.problems) or session.skipped["spikes"])
    if not is_current(session.jobs["spikes"]):
        raise InputError(f"The sort of '{name}' is not up to date. Run `tracemill run` first.")
    for row in session.rows:
        path = split_reference(row.path or ".")[0].resolve()
        raw = path if path.is_dir() else path.parent
        if raw != Path.cwd().resolve() and folder.resolve().is_relative_to(raw):
            raise InputError(f"{folder} lies in the raw folder {raw}. Name another folder.")
    try:
        spikes = session.jobs["report"].require("spikes")
    except NotApplicable as reason:
        raise InputError(f"'{name}' has no units. {reason}") from None
    recording = read_session(session.rows, session.settings.channels).recording
    export_phy(spikes, recording and analysed(recording), folder)
    return f"Wrote {folder}. After curating, put that path in the sheet's `spikes` column."
