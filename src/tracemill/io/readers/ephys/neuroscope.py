"""NeuroScope: bare samples with an XML file. The `.dat` and the `.lfp` or `.eeg` are streams.

neo gives the slow file the fast one's rate, so the XML is read here.
"""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from tracemill.core.recording import Channel, Recording, Scale
from tracemill.errors import InputError
from tracemill.io.assemble.channel_roles import marked_bad
from tracemill.io.assemble.timestamps import steady_clock, written_date
from tracemill.io.discovery.formats import Streams
from tracemill.io.lazy_arrays import file_array, rows_of, type_limits
from tracemill.io.limits import MAX_CHANNELS, refuse_past
from tracemill.io.read_errors import whole_records
from tracemill.settings.sheet import Row


def read(path: Path, row: Row) -> Streams:
    root = ElementTree.parse(path.with_suffix(".xml")).getroot()
    slow = [path.with_suffix(end) for end in (".lfp", ".eeg")] if path.suffix == ".dat" else []
    return {file.suffix[1:]: _stream(file, root) for file in (path, *slow) if file.exists()}


def _stream(path: Path, root: ElementTree.Element) -> Recording:
    def number(tag: str) -> float:
        if not (text := root.findtext(tag)):
            raise InputError(
                f"{path.with_suffix('.xml')} has no {tag}. "
                "Fill `rate_hz`, `channels` and `dtype` in the sheet."
            )
        return float(text)

    bits, count = number("acquisitionSystem/nBits"), int(number("acquisitionSystem/nChannels"))
    is_fast = path.suffix == ".dat"
    rate_hz = number(
        "acquisitionSystem/samplingRate" if is_fast else "fieldPotentials/lfpSamplingRate"
    )
    refuse_past(MAX_CHANNELS, count, "channels", path, "Correct `nChannels` in its `.xml`.")
    dtype = np.dtype("<i4" if bits > 16 else "<i2")
    n_samples, notes = whole_records(path, path.stat().st_size, count * dtype.itemsize)
    volts = number("acquisitionSystem/voltageRange") / number("acquisitionSystem/amplification")
    scale = replace(Scale.uniform(count, volts / 2**bits), limits=type_limits(dtype, count))
    load = rows_of(file_array(path, dtype, (n_samples, count)))
    channels, skipped = [Channel(f"ch{index}", unit="V") for index in range(count)], []
    for group, listed in enumerate(root.iterfind("anatomicalDescription/channelGroups/group")):
        for site in listed:
            index = int(site.text or "")
            channels[index] = replace(channels[index], group=str(group))
            skipped += [channels[index].name] * (site.get("skip") == "1")
    stream = Recording(
        tuple(channels),
        rate_hz,
        steady_clock(n_samples, rate_hz).segments(load, scale),
        notes=notes,
        start_time=written_date(root.findtext("generalInfo/date") or ""),
    )
    return marked_bad(stream, skipped, "the `.xml`")
