"""Figures as the bytes of image files."""

import io

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
"""Without a date, the same figure gives the same bytes."""


def png_bytes(figure: Figure, dpi: int) -> bytes:
    """A PNG of 256 colours, which takes a third of the space and half the time of a full one."""
    figure.set_dpi(dpi)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    full = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")
    image = full.quantize(256, Image.Quantize.FASTOCTREE)
    # Quantising averages the background with its near-white neighbours, which would show as a box.
    palette, background = image.getpalette() or [], 3 * int(image.getpixel((0, 0)))  # type: ignore[arg-type]
    palette[background : background + 3] = [255, 255, 255]
    image.putpalette(palette)
    file = io.BytesIO()
    image.save(file, "png", compress_level=4, dpi=(dpi, dpi))
    return file.getvalue()


def image_bytes(figure: Figure, extension: str, dpi: int) -> bytes:
    if extension == "png":
        return png_bytes(figure, dpi)
    file = io.BytesIO()
    figure.savefig(file, format=extension, dpi=dpi, metadata=UNDATED[extension])
    return file.getvalue()
