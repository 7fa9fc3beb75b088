"""Measures a drawn figure for what a reader would object to."""

from itertools import combinations

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg

from tracemill.report.plotting.style import house_style


def shown_texts(figure):
    """Every label that is really drawn."""
    texts = [text for legend in figure.legends for text in legend.get_texts()]
    for axes in figure.axes:
        texts += [axes._left_title, *axes.texts]
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_visible():
                ticks = axis._update_ticks()
                texts += [axis.label, *(label for t in ticks for label in (t.label1, t.label2))]
    return [text for text in texts if text.get_visible() and text.get_text()]


def figure_faults(figure):
    """Labels that are cut off, cover each other or cover another panel, and panels with no ink."""
    with house_style():
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        boxes = [(text, text.get_window_extent().padded(-1)) for text in shown_texts(figure)]
    faults = [
        f"clipped: {text.get_text()!r}"
        for text, box in boxes
        if not (figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max))
    ]
    faults += [
        f"overlap: {first.get_text()!r} and {second.get_text()!r}"
        for (first, one), (second, other) in combinations(boxes, 2)
        if one.overlaps(other)
    ]
    pixels = np.asarray(canvas.buffer_rgba())[::-1, :, :3]
    for index, axes in enumerate(figure.axes):
        faults += [
            f"covers panel {index}: {text.get_text()!r}"
            for text, box in boxes
            if box.overlaps(axes.bbox) and text not in axes.texts
        ]
        left, bottom, right, top = axes.bbox.padded(-2).extents.astype(int)
        if pixels[bottom:top, left:right].min() > 250:
            faults.append(f"empty: panel {index}")
    return faults
