"""From the sheet, the settings and the headers to a keyed job for every step that applies."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from tracemill.errors import InputError
from tracemill.messages import suggestion
from tracemill.pipeline.demo_data import ensure_demo
from tracemill.pipeline.job import Job, Provenance
from tracemill.pipeline.provenance.code_hash import Code, code_of, files_of
from tracemill.pipeline.provenance.hash_cache import Cache
from tracemill.pipeline.provenance.hashing import digest
from tracemill.pipeline.provenance.input_hash import InputIdentity, identify
from tracemill.pipeline.step import CLEANING, EVERYTHING, Step, all_steps, script_of
from tracemill.pipeline.workers import forkserver
from tracemill.settings.config import Settings
from tracemill.settings.sheet import Row, Topic
from tracemill.study import paths
from tracemill.study.load_config import load_config
from tracemill.study.load_sheet import Listing, read_sheet
from tracemill.study.session_info import SessionInfo


@dataclass
class PlannedSession:
    """A session with `problems` cannot be read, and has no jobs."""

    name: str
    rows: list[Row]
    settings: Settings
    problems: list[str]
    sources: dict[Topic, InputIdentity] = field(default_factory=dict)
    facts: SessionInfo = field(default_factory=lambda: SessionInfo("unknown"))
    jobs: dict[str, Job] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


@dataclass
class Plan:
    settings: Settings
    sessions: dict[str, PlannedSession]
    code: dict[str, Code]

    @property
    def readable(self) -> list[PlannedSession]:
        return [session for session in self.sessions.values() if not session.problems]

    def study_jobs(self, usable: Callable[[Job], bool] = lambda job: True) -> dict[str, Job]:
        """The study-wide jobs over the `usable` results. With none, only the index is made."""
        jobs: dict[str, Job] = {}
        for name, step in all_steps().items():
            if step.scope == "study":
                earlier = {read: jobs[read] for read in step.reads if read in jobs}
                for session in self.readable:
                    for read in session.jobs.keys() & step.reads:
                        earlier[f"{session.name}/{read}"] = session.jobs[read]
                earlier = {read: job for read, job in earlier.items() if usable(job)}
                if earlier or name == "index":
                    jobs[name] = self.job(name, None, _flat(self.settings), earlier)
        return jobs

    def job(
        self,
        name: str,
        session: PlannedSession | None,
        values: dict[str, Any],
        earlier: dict[str, Job],
    ) -> Job:
        step, code = all_steps()[name], self.code[name]
        sources = [session.sources[topic] for topic in step.sheet] if session else []
        basis = Provenance(
            {key: values[key] for key in _keys_under(step.settings, tuple(values))},
            code.source,
            code.libraries,
            {column: value for source in sources for column, value in source.columns.items()},
            {path: value for source in sources for path, value in source.files.items()},
            {read: job.key for read, job in earlier.items()},
        )
        if session and EVERYTHING in step.reads:
            basis.sheet["session"] = session.name
            basis.skipped.update(session.skipped)
        inputs = {read: job.outputs[0] for read, job in earlier.items()}
        if session is None:
            return Job(name, None, basis, self.settings, inputs=inputs)
        return Job(name, session.name, basis, session.settings, session.rows, inputs)


def make_plan(changes: Mapping[str, Any] | None = None) -> Plan:
    """Plan the study in the current folder. Raises InputError if none of it can run."""
    files, imports = Cache("files"), Cache("imports")
    config = load_config(paths.CONFIG, changes)
    if config.demo:
        ensure_demo(config.seed, code_of(files_of("tracemill.simulate.demo"), files, imports))
    listings = read_sheet(paths.SHEET)
    overridden = set(config.overrides or ())
    for name in overridden - listings.keys():
        listings[f"overrides-{digest(name)[:6]}"] = Listing(problems=[_stray(name, listings)])
    shared = config.for_session(None)
    sessions = {
        name: PlannedSession(
            name,
            listing.rows,
            config.for_session(name) if name in overridden else shared,
            listing.problems,
        )
        for name, listing in listings.items()
    }
    saving = files_of("tracemill.io.results.netcdf")
    code = {name: code_of([script_of(name), *saving], files, imports) for name in all_steps()}
    plan = Plan(shared, sessions, code)
    for session in plan.readable:
        try:
            session.sources = identify(session.rows, files)
        except InputError as error:
            session.problems.extend(str(error).splitlines())
    _add_facts(plan.readable, code_of(files_of("tracemill.study.read_headers"), files, imports))
    files.save()
    imports.save()
    shared_values = _flat(shared)
    for session in plan.readable:
        _add_jobs(plan, session, shared_values if session.settings is shared else None)
    return plan


def _stray(name: str, sessions: Iterable[str]) -> str:
    return (
        f"{paths.CONFIG}: `overrides` names '{name}', which is no session of the sheet. "
        f"Mend or remove it. {suggestion(name, sessions)}"
    )


def _add_facts(sessions: list[PlannedSession], readers: Code) -> None:
    """Read the headers that the cache does not know, a few sessions at a time."""
    known = Cache("facts")

    def add(session: PlannedSession) -> None:
        listed_spikes = sorted(session.sources["spikes"].columns)
        channels = session.settings.channels
        identity = [vars(session.sources["trace"]), listed_spikes, channels.model_dump_json()]
        version = digest([identity, vars(readers)])
        if (facts := known.get(session.name, version)) is None:
            try:
                facts = vars(
                    forkserver.call(
                        "tracemill.study.read_headers:read_facts", session.rows, channels
                    )
                )
            except forkserver.WorkerFailed as failure:
                session.problems.extend(str(failure).splitlines())
                return
            known.put(session.name, version, facts)
        session.facts = SessionInfo(**facts)

    forkserver.map_threads(add, sessions)
    known.save()


def _add_jobs(plan: Plan, session: PlannedSession, values: dict[str, Any] | None) -> None:
    values = values or _flat(session.settings)
    for name, step in all_steps().items():
        if step.scope == "session":
            if reason := step.skip(session.facts):
                session.skipped[name] = reason
            else:
                session.jobs[name] = plan.job(name, session, values, _earlier(step, session))


def _earlier(step: Step, session: PlannedSession) -> dict[str, Job]:
    reads = set(step.reads)
    if CLEANING in reads and session.settings.components.remove:
        reads.add("components")
    return {name: job for name, job in session.jobs.items() if name in reads or EVERYTHING in reads}


def _flat(settings: Settings) -> dict[str, Any]:
    """Validated values by `section.key`, so that 300 and 300.0 are one setting."""
    flat = {}
    for name, value in settings.model_dump(mode="json").items():
        if isinstance(value, dict):
            flat.update({f"{name}.{key}": item for key, item in value.items()})
        else:
            flat[name] = value
    return flat


@cache
def _keys_under(wanted: tuple[str, ...], keys: tuple[str, ...]) -> list[str]:
    return [key for key in keys if key in wanted or key.partition(".")[0] in wanted]
