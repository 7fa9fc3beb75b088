"""NeuroScope: bare samples with an XML file. The `.dat` and the `.lfp` or `.eeg` are streams.

neo gives the slow file the fast one's rate, so the XML is read here.
"""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from tracemill.core.recording import Channel, Recording
from tracemill.errors import InputError
from tracemill.io.discovery.formats import Streams
from tracemill.io.readers.generic import binary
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
    described = Row(rate_hz=rate_hz, channels=count, dtype="int32" if bits > 16 else "int16")
    (stream,) = binary.read(path, described).values()
    volts = number("acquisitionSystem/voltageRange") / number("acquisitionSystem/amplification")
    (segment,) = stream.segments
    scale = replace(segment.scale, gain=segment.scale.gain * volts / 2**bits)
    channels = [Channel(f"ch{index}", unit="V") for index in range(count)]
    for group, listed in enumerate(root.iterfind("anatomicalDescription/channelGroups/group")):
        for site in listed:
            index = int(site.text or "")
            channels[index] = replace(channels[index], group=str(group))
    return replace(stream, channels=tuple(channels), segments=(replace(segment, scale=scale),))
