"""Ticks and axis labels stamped onto a finished bitmap, from lettering that is set only once.

matplotlib builds five artists for every tick and sets its label three times, which is half of the
time that a report takes. The geometry here is matplotlib's own, so both give the same picture.
"""

import math
from functools import lru_cache

import matplotlib as mpl
import numpy as np
from matplotlib.axis import Axis, XAxis
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties
from PIL import Image

ASCENT = 0.76
"""The height of a line above its baseline, as a share of the font's size."""
MARGIN = 3
"""Pixels around the lettering, for accents and brackets that reach past a line."""


@lru_cache(maxsize=4096)
def _lettering(text: str, points: float, dpi: float, upright: bool) -> Image.Image:
    """How much ink each pixel takes. Upright text reads from the bottom up."""
    font, size = FontProperties(size=points), points * dpi / 72
    room = math.ceil(1.2 * size * len(text)) + 2 * MARGIN, round(size) + 2 * MARGIN
    scratch = RendererAgg(*room, dpi)
    scratch.draw_text(scratch.new_gc(), MARGIN, MARGIN + round(ASCENT * size), text, font, 0)
    ink = Image.fromarray(np.asarray(scratch.buffer_rgba())[..., 3].copy())
    ink = ink.crop((0, 0, (ink.getbbox() or (0, 0, 0))[2] + MARGIN, ink.height))
    return ink.transpose(Image.Transpose.ROTATE_90) if upright else ink


def stamp_axis(image: Image.Image, axis: Axis) -> None:
    """Add the ticks, their labels and the axis label to a picture that was drawn without them."""
    style, dpi = mpl.rcParams, axis.axes.figure.dpi
    options, box, point = axis.get_tick_params(), axis.axes.bbox, dpi / 72
    horizontal = isinstance(axis, XAxis)
    side = "bottom" if horizontal else "right" if options.get("right") else "left"
    edge = {"bottom": image.height - box.y0, "left": box.x0, "right": box.x1}[side]
    stamp = _Stamp(image, horizontal, round(edge) + (side != "left"), -1 if side == "left" else 1)
    length = style["xtick.major.size"] * point
    start = reach = length + style["xtick.major.pad"] * point
    upright = options.get("rotation", options.get("labelrotation")) == 90
    for along, text in _ticks(axis, image.height):
        size = (1, round(length)) if horizontal else (round(length), 1)
        stamp(Image.new("L", size, 255), along, 0, style["xtick.color"], margin=0)
        if text:
            ink = _lettering(text, style["xtick.labelsize"], dpi, upright)
            reach = max(reach, stamp(ink, along, start, style["xtick.labelcolor"]))
    if label := axis.get_label_text():
        ink = _lettering(label, style["font.size"], dpi, not horizontal)
        middle = (box.x0 + box.x1) / 2 if horizontal else image.height - (box.y0 + box.y1) / 2
        stamp(ink, middle, reach + axis.labelpad * point, style["axes.labelcolor"])


def _ticks(axis: Axis, height: int) -> list[tuple[float, str]]:
    """The column or row of pixels, and the label, of each tick within the view."""
    values = np.asarray(axis.get_majorticklocs(), float)
    labels = axis.get_major_formatter().format_ticks(list(values))
    ends = np.array(axis.get_view_interval())
    scaled, (first, last) = (axis.get_transform().transform(at) for at in (values, ends))
    shares, box = (scaled - first) / (last - first), axis.axes.bbox
    if isinstance(axis, XAxis):
        pixels = box.x0 + shares * box.width
    else:
        pixels = height - box.y0 - shares * box.height
    inside = np.abs(shares - 0.5) <= 0.5 + 1e-9
    return [(pixels[tick], labels[tick]) for tick in np.flatnonzero(inside)]


class _Stamp:
    """Prints outside one edge of a panel; `outward` is the sign of that direction in pixels."""

    def __init__(self, image: Image.Image, horizontal: bool, edge: int, outward: int) -> None:
        self.image, self.horizontal, self.edge, self.outward = image, horizontal, edge, outward

    def __call__(
        self, ink: Image.Image, along: float, away: float, colour: str, margin: int = MARGIN
    ) -> float:
        """Centre `ink` on `along`, starting `away` from the edge. Returns how far it reaches."""
        breadth, depth = ink.size if self.horizontal else ink.size[::-1]
        near = self.edge + self.outward * (away - margin)
        corner = (
            math.floor(along + 1 - breadth / 2),
            round(near if self.outward > 0 else near - depth),
        )
        self.image.paste(colour, corner if self.horizontal else corner[::-1], ink)
        return away + depth - 2 * margin
