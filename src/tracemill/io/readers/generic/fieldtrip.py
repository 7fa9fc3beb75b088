"""FieldTrip's structures of trials, in MATLAB files."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tracemill.core.recording import Channel, Event, Recording, Scale, Segment
from tracemill.errors import InputError
from tracemill.io.assemble.channel_roles import site_position
from tracemill.io.assemble.retime import end_of
from tracemill.io.assemble.timestamps import typical_step
from tracemill.io.discovery.formats import Streams
from tracemill.io.lazy_arrays import Stored, as_vector, is_vector
from tracemill.io.limits import MAX_SEGMENTS, refuse_past
from tracemill.io.read_errors import Unstated
from tracemill.io.readers.generic.axis_order import Block
from tracemill.io.readers.generic.containers import Variables, matlab_texts, matlab_value


def read_fieldtrip(path: Path, variables: Variables, wanted: str | None) -> Streams:
    """The one structure that the file holds or that is wanted. Nothing if there is none."""
    structs = [
        struct
        for name in variables
        for end in (".trial.1", ".trial")
        if name.endswith(end)
        and (struct := name.removesuffix(end))
        and (f"{struct}.time.1" in variables or f"{struct}.time" in variables)
        and wanted in (None, struct)
    ]
    if len(structs) > 1:
        raise Unstated(
            f"{path} holds several FieldTrip structures: {', '.join(structs[:20])}. "
            f"Choose one, as in {path.name}:{structs[0]}.",
            "variable",
        )
    return _fieldtrip(path, variables, structs[0]) if structs else {}


def _fieldtrip(path: Path, variables: Variables, struct: str) -> Streams:
    """Each trial is a take, with an event at its time zero that `trialinfo` labels."""
    facts = matlab_value(path, struct)
    if "label" not in facts:
        return {}
    names = matlab_texts(facts["label"])
    trials = _trials(variables, struct, len(names))
    refuse_past(MAX_SEGMENTS, len(trials), "trials", path, "Split it.")
    rate_hz = float(facts.get("fsample") or f"{1 / typical_step(trials[0][2][:4096], path):.10g}")
    scale, segments, events = Scale.uniform(len(names)), list[Segment](), []
    info = np.reshape(facts.get("trialinfo", ()), (len(trials), -1))
    for take, (block, index, times) in enumerate(trials):
        if block.size("channel") != len(names):
            raise InputError(f"{path}: trial {take + 1} has not one row for each of its labels.")
        start_s = end_of(segments[-1], rate_hz) if segments else 0.0
        load = partial(block.load, index)
        segments.append(Segment(start_s, block.size("time"), load, scale, take=take))
        codes = info[take].tolist() if info.dtype.kind in "fiu" else []
        if (codes or len(trials) > 1) and 0 <= (zero_s := -float(times[0:1][0])) < block.size(
            "time"
        ) / rate_hz:
            columns = tuple((f"trialinfo_{number}", code) for number, code in enumerate(codes, 1))
            events.append(
                Event(start_s + zero_s, 0.0, f"{codes[0]:g}" if codes else "trial", columns)
            )
    channels = _fieldtrip_channels(names, facts)
    return {"": Recording(channels, rate_hz, tuple(segments), tuple(events), format="FieldTrip")}


def _trials(variables: Variables, struct: str, count: int) -> list[tuple[Block, int, Stored]]:
    """Each trial's array, its index in that, and its times. Averaging stacks them in one array."""
    if f"{struct}.trial" in variables:
        array, times = variables[f"{struct}.trial"], as_vector(variables[f"{struct}.time"])
        if len(array.shape) == 3 or (count == 1 and not is_vector(array)):
            block = Block(
                array, ("trial", "channel", "time") if len(array.shape) == 3 else ("trial", "time")
            )
            return [(block, index, times) for index in range(array.shape[0])]
        return [(_trial(array), 0, times)]
    trials: list[tuple[Block, int, Stored]] = []
    while (name := f"{struct}.trial.{len(trials) + 1}") in variables:
        times = as_vector(variables[f"{struct}.time.{len(trials) + 1}"])
        trials.append((_trial(variables[name]), 0, times))
    return trials


def _trial(array: Stored) -> Block:
    return (
        Block(as_vector(array), ("time",))
        if is_vector(array)
        else Block(array, ("channel", "time"))
    )


def _fieldtrip_channels(names: list[str], facts: dict[str, Any]) -> tuple[Channel, ...]:
    structs = {key: value for key, value in facts.items() if isinstance(value, dict)}
    header, sensors = structs.get("hdr", {}), structs.get("elec", {})
    units = dict(
        zip(matlab_texts(header.get("label")), matlab_texts(header.get("chanunit")), strict=False)
    )
    places = np.reshape(
        sensors["chanpos"] if "chanpos" in sensors else sensors.get("elecpos", ()), (-1, 3)
    )
    sites = {
        name: site_position(place, str(sensors.get("unit")))
        for name, place in zip(matlab_texts(sensors.get("label")), places, strict=False)
    }
    return tuple(
        Channel(name, unit=units.get(name, ""), position_um=sites.get(name)) for name in names
    )
