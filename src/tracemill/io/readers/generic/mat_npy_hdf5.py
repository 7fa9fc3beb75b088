"""NumPy, MATLAB and plain HDF5 files: arrays, perhaps with a time vector or a rate beside them."""

import math
import re
from dataclasses import replace
from pathlib import Path

from tracemill.io.assemble.timestamps import required_rate, steady_clock, vector_clock
from tracemill.io.discovery.formats import Streams
from tracemill.io.lazy_arrays import as_vector, is_vector
from tracemill.io.readers.generic.axis_order import arrange, array_recording
from tracemill.io.readers.generic.containers import Variables, choose, list_variables, whole
from tracemill.io.readers.generic.fieldtrip import read_fieldtrip
from tracemill.io.readers.generic.labchart import read_labchart
from tracemill.io.text.numbers import TIME_NAME, seconds_per_unit
from tracemill.settings.sheet import Row

RATE_NAME = re.compile(
    r"(?i)(fs|sr|sf|srate|sfreq|fsample|rate|sampl(e|ing)_?(rate|freq|frequency))(_?hz)?"
)
"""There is no `dt` here: nothing tells seconds from milliseconds in it."""
SPIKE_TIMES_NAME = re.compile(r"(?i)spike_?times")
TRACE_NAME = re.compile(r"(?i)voltage|data|signals?|traces?")
DOMINANT = 20
"""An array this many times larger than any other is the recording; the rest describe it."""


def read(path: Path, row: Row) -> Streams:
    variables = list_variables(path)
    for read_export in (read_fieldtrip, read_labchart) if path.suffix.lower() == ".mat" else ():
        if streams := read_export(path, variables, row.variable):
            return streams
    names = trace_names(variables, row.variable, path)
    source = path if len(variables) == 1 else f"{path}:{names[0]}"
    timer = time_name(variables, names[0])
    n_times = max(variables[timer].shape) if timer else 0
    blocks = [arrange(variables[name], row.layout, source, n_times) for name in names]
    known_hz = stated_rate(variables, names[0]) or row.rate_hz
    if timer and n_times == blocks[0].size("time"):
        unit_s = seconds_per_unit(timer)
        clock = vector_clock(as_vector(variables[timer]), timer, unit_s, known_hz, path)
    else:
        clock = steady_clock(blocks[0].size("time"), required_rate(known_hz, source))
    recording = array_recording(blocks, clock, path)
    notes = recording.notes
    others = [name for name in _candidates(variables) if name not in names]
    if len(names) > 1 or (others and not row.variable):
        unread = f" Other arrays: {', '.join(others[:10])}." if others else ""
        notes += (f"The channels come from {', then '.join(names[:10])}.{unread}",)
    kind = "spikes" if find_name(variables, SPIKE_TIMES_NAME, names[0]) else recording.kind
    return {"": replace(recording, notes=notes, kind=kind)}


def trace_names(variables: Variables, wanted: str | None, path: Path) -> list[str]:
    """The arrays asked for, else the one that is clearly the trace."""
    large = large_arrays(variables)
    if wanted or not large:
        return choose(variables, wanted, path)
    named = [name for name in large if TRACE_NAME.fullmatch(_leaf(name))]
    return choose({name: variables[name] for name in named or large}, None, path)


def large_arrays(variables: Variables) -> list[str]:
    """Those that could be the trace."""
    sizes = {name: math.prod(array.shape) for name, array in _candidates(variables).items()}
    return [name for name in sizes if DOMINANT * sizes[name] > max(sizes.values())]


def time_name(variables: Variables, trace: str) -> str | None:
    """The time vector that is as long as one of the trace's axes."""
    fitting = {
        name: array
        for name, array in variables.items()
        if name != trace and is_vector(array) and max(array.shape) in variables[trace].shape
    }
    return find_name(fitting, TIME_NAME, trace)


def stated_rate(variables: Variables, trace: str) -> float | None:
    scalars = {name: array for name, array in variables.items() if math.prod(array.shape) == 1}
    name = find_name(scalars, RATE_NAME, trace)
    rate_hz = float(whole(variables[name]).item()) if name else 0.0
    return rate_hz if 0 < rate_hz < math.inf else None


def find_name(variables: Variables, pattern: re.Pattern[str], trace: str) -> str | None:
    """The variable with such a name in the trace's own struct, else at the top of the file."""
    found = [name for name in variables if pattern.fullmatch(_leaf(name))]
    for parent in (trace.rpartition(".")[0], ""):
        for name in found:
            if name.rpartition(".")[0] == parent:
                return name
    return None


def _candidates(variables: Variables) -> Variables:
    return {
        name: array
        for name, array in variables.items()
        if math.prod(array.shape) > 1
        and not TIME_NAME.fullmatch(_leaf(name))
        and not SPIKE_TIMES_NAME.fullmatch(_leaf(name))
    }


def _leaf(name: str) -> str:
    return name.rpartition(".")[2]
