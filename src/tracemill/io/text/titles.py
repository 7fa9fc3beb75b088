"""What the lines above a run of samples say of it: names, units, a rate and a date."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import zip_longest

from tracemill.io.assemble.timestamps import written_date
from tracemill.io.text.numbers import SECONDS_IN, TIME_NAME

Cells = list[str]

FIGURE = r"(\d+(?:\.\d+|,\d+)?(?:e[+-]?\d+)?)"
TIME_UNIT = "|".join(sorted(SECONDS_IN, key=len, reverse=True))
STATED_RATE = re.compile(
    r"(?i)\b(?:sampl\w*[ _]?(?:rate|freq\w*)|fs)(?:[ _]*[(\[]?(k?hz)[)\]]?)?[\s:=,;\"]+"
    r"(\d+(?:\.\d+|,\d{1,2}(?!\d))?)(?![.,]?\d)[\s,;\"]*(k?hz|samples/s|s/s|sps)?"
)
STATED_INTERVAL = re.compile(
    rf"(?im)^[#% ]*(?:(?:sampl\w*[ _]?)?(?:interval|increment)|sampl\w*[ _]?period|dt|delta[ _]?t)"
    rf"(?:[ _]*[(\[]({TIME_UNIT})[)\]])?[ \t:=]+{FIGURE}[ \t]*(?:({TIME_UNIT})\b)?"
)
PER_SAMPLE = re.compile(rf"(?im)^[#% ]*{FIGURE} ?({TIME_UNIT})/sample")
AXIS = {name: re.compile(rf"(?im)^{name}\t{FIGURE}") for name in ("Delta_X", "X0")}
"""The step and the start of an axis that is in seconds."""
DATE = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)\D{1,200}?(\d\d?):(\d\d):(\d\d)(?:[.,](\d+))?")
"""Only with the year first, since the day and the month cannot otherwise be told apart."""
SERIAL_DATE = re.compile(rf"(?i)ExcelDateTime\W+{FIGURE}")
SERIAL_ZERO = datetime(1899, 12, 30)
SETTING = re.compile(r".(=|:(\s|\d\d|$))")
"""As in `gain=2` or `Subject: 4`, and not in a channel's name such as `EEG:Fp1` or `=A1`."""
UNIT = re.compile(
    r"(?i)[(\[]?([munµμ]?(v|volts?|s|sec|a)|p[av]|(micro|milli)(volts?|sec)|(micro|milli)?seconds?"
    r"|min|g|°c|k?hz|db|%|m/s.?2?|-)[)\]]?"
)
SHARED_UNIT = re.compile(
    r"(?m)(?i:\bin |^[#% ]*units? ?[:=]\s*)((?i:(micro|milli)volts)|[munµ]?V)\b"
)
NOTES_NAME = re.compile(r"(?i)comments?|notes?|elements")
CHANNEL_COUNT = re.compile(r"(?i)(\d{1,4}) channels?")
ROW_OF = {
    "names": re.compile(r"(?i)(channel)?[ _]?(titles?|names?|labels?)[=:]"),
    "units": re.compile(r"(?i)(y_|vertical )?units?([ _]?(name|label)s?)?[=:]?"),
    "ranges": re.compile(r"(?i)ranges?[=:]?"),
}
"""Keys of rows that give a value for each channel, in the cells after the key's."""


@dataclass(frozen=True)
class Titles:
    """`names` is empty with no header. `start_s` is the first sample's time on the file's clock.

    `has_counts` says that the header ends with a row that counts each channel's samples.
    """

    names: Cells = field(default_factory=list)
    units: Cells = field(default_factory=list)
    rate_hz: float | None = None
    date: datetime | None = None
    start_s: float | None = None
    has_counts: bool = False


def read_titles(above: list[Cells], width: int, used: int, spaced: bool) -> Titles:
    """`width` is that of the widest row of samples, and `used` that of a usual row's values."""
    text = "\n".join((" " if spaced else "\t").join(cells).rstrip() for cells in above)
    listed = _listed(above)
    # Such a list is followed by the columns' numbers, and perhaps by a row of counts.
    has_counted = bool(listed) and all(cell.isdecimal() for cell in above[-1] if cell)
    names, units = _header(above[:-1] if has_counted else above, width, used, spaced)
    if not names:
        uncommented = [cells for cells in above if not cells[0].startswith(("#", "%"))]
        names, units = _header(uncommented, width, used, spaced)
    if listed and len(listed) <= used:
        lead = names[: used - len(listed)] or [""] * (used - len(listed))
        names, units = (lead + list(column) for column in zip(*listed, strict=True))
    names = names or _keyed("names", above, used)
    units = units or _keyed_units(above, used)
    if not units and (shared := SHARED_UNIT.search(text)):
        units = [shared[1]] * width
    start = AXIS["X0"].search(text)
    return Titles(
        names,
        units,
        _rate(text, above, names),
        _date(text),
        _figure(start[1]) if start else None,
        bool(listed) and not has_counted,
    )


def used_width(cells: Cells) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _keyed(kind: str, above: list[Cells], used: int) -> Cells:
    """A keyed row's values, under the last columns: the key may or may not stand over times."""
    rows = [cells for cells in above if ROW_OF[kind].fullmatch(cells[0]) and used_width(cells) > 1]
    return ([""] * used + rows[-1][1 : used_width(rows[-1])])[-used:] if rows else []


def _keyed_units(above: list[Cells], used: int) -> Cells:
    """A channel with no unit of its own has that of its range, as in `10.000 mV`."""
    pairs = zip_longest(_keyed("units", above, used), _keyed("ranges", above, used), fillvalue="")
    return [unit.strip("*") or span.lstrip("0123456789.,+-± ") for unit, span in pairs]


def _listed(above: list[Cells]) -> list[tuple[str, str]]:
    """Names and units that follow a count of channels, each on a line of its own."""
    for index, cells in enumerate(above):
        if (count := CHANNEL_COUNT.fullmatch(" ".join(cells).strip())) and int(count[1]):
            lines = [" ".join(row).strip() for row in above[index + 1 :][: 2 * int(count[1])]]
            if len(lines) == 2 * int(count[1]) and any(map(UNIT.fullmatch, lines[1::2])):
                return list(zip(lines[::2], lines[1::2], strict=True))
    return []


def _header(above: list[Cells], width: int, used: int, spaced: bool) -> tuple[Cells, Cells]:
    """The column names and units, from the one or two lines above the numbers."""
    fitting = []
    for cells in reversed(above[-2:]):
        cells = [cells[0].lstrip("#% "), *cells[1:]]
        cells = cells[1:] if len(cells) > width and not cells[0] else cells
        line = " ".join(cells)
        is_setting = SETTING.search(cells[0]) or STATED_RATE.match(line) or PER_SAMPLE.match(line)
        is_title = width == 1 and len(cells[0].split()) > 2 and cells[0][-1] not in ")]"
        # Rows may omit an empty last column, such as one of notes.
        may_omit = any(map(TIME_NAME.fullmatch, cells)) or NOTES_NAME.fullmatch(cells[-1])
        widest = len(cells) if width > 1 and not spaced and may_omit else width
        if is_setting or is_title or not any(cells) or not used <= used_width(cells) <= widest:
            break
        fitting.append(cells)
    if len(fitting) == 2 and _are_units(*fitting):
        return fitting[1], [cell.strip("()[]") for cell in fitting[0]]
    return (fitting[0] if fitting else []), []


def _are_units(cells: Cells, above: Cells) -> bool:
    """Most are known as units, or the row starts as one does under a time or a counter."""
    known = [bool(UNIT.fullmatch(cell)) for cell in cells if cell]
    starts_so = bool(above[0]) and cells[0].strip("()[]").lower() in ("", *SECONDS_IN)
    return 2 * sum(known) > len(known) or (starts_so and used_width(above) >= used_width(cells))


def _figure(text: str) -> float:
    return float(text.replace(",", "."))


def _rate(text: str, above: list[Cells], names: Cells) -> float | None:
    """A rate or an interval, if its unit is given too."""
    if (found := STATED_RATE.search(text)) and (unit := found[1] or found[3]):
        return _figure(found[2]) * (1e3 if unit.lower() == "khz" else 1.0) or None
    step_s = 0.0
    if (found := STATED_INTERVAL.search(text)) and (unit := found[1] or found[3]):
        step_s = _figure(found[2]) * SECONDS_IN.get(unit.lower(), 0)
    elif found := PER_SAMPLE.search(text):
        step_s = _figure(found[1]) * SECONDS_IN.get(found[2].lower(), 0)
    elif found := AXIS["Delta_X"].search(text):
        step_s = _figure(found[1])
    elif [name.lower() for name in names[:2]] == ["frame", "sub frame"]:
        # Motion capture puts the rate on a line of its own.
        alone = [cells[0] for cells in above if used_width(cells) == 1]
        return next((_figure(cell) for cell in alone if re.fullmatch(FIGURE, cell)), None)
    return float(f"{1 / step_s:.12g}") if 1e-12 < step_s < 1e12 else None


def _date(text: str) -> datetime | None:
    if (serial := SERIAL_DATE.search(text)) and _figure(serial[1]) < 1e6:
        return SERIAL_ZERO + timedelta(seconds=round(_figure(serial[1]) * 86400, 3))
    # A row of dates repeats them for each channel, and the row of times follows it.
    firsts = "\n".join("\t".join(line.split("\t")[:2]) for line in text.split("\n"))
    for *parts, fraction in DATE.findall(firsts)[-1:]:
        return written_date(f"{' '.join(parts)} {fraction[:6] or 0}", "%Y %m %d %H %M %S %f")
    return None
