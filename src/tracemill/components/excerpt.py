"""A short stretch of the signal, with its sources and its reconstruction from k components."""

import numpy as np
import xarray as xr

from tracemill.core.arrays import Floats
from tracemill.core.recording import Recording
from tracemill.core.variables import quantity, text
from tracemill.numerics.chunks import iter_chunks, subsample_chunks
from tracemill.numerics.pca import Pca
from tracemill.numerics.subsample import subsample_centres

EXCERPT_S, FEWEST_SAMPLES, MOST_SAMPLES = 10.0, 500, 4000
"""Long enough for a few blinks and heartbeats, within what one figure can resolve."""

CANDIDATES = 5
"""Stretches that are tried, to find one with few missing samples."""

CHANNELS = 8
KS = (1, 3, 16, 60)


def excerpt_variables(
    recording: Recording, whole: Recording, pca: Pca, unmixing: Floats | None
) -> xr.Dataset:
    """`recording` holds just the channels that `pca` and `unmixing` were fitted on.

    Sources and reconstructions come from `whole`, which has its missing values estimated.
    """
    length = min(max(round(EXCERPT_S * recording.rate_hz), FEWEST_SAMPLES), MOST_SAMPLES)
    spans = recording.settled_spans()
    if recording.excluded:
        spans = sorted(spans, key=lambda span: span.start - span.stop)[:CANDIDATES]
    spans = subsample_chunks(spans, length, CANDIDATES)
    chunk = max(
        iter_chunks(whole, length, spans=spans),
        key=lambda chunk: np.isfinite(chunk.stored).all(axis=1).sum(),
    )
    values = chunk.values()
    values[np.isinf(values)] = np.nan
    recorded = recording.segments[chunk.span.segment].read(chunk.span.start, chunk.span.stop)
    recorded[np.isinf(recorded)] = np.nan
    time_s = recording.time_s(chunk.span.segment, np.arange(chunk.span.start, chunk.span.stop))
    shown = subsample_centres(len(recording.channels), CHANNELS)
    rank = len(pca.variance)
    ks = sorted({min(k, max(rank - 1, 1)) for k in (*KS, *([2] if rank < KS[2] else []))})
    rebuilt = np.stack([pca.reconstruct(values, k)[:, shown] for k in ks])
    plane, unit = ("excerpt_time", "excerpt_channel"), recording.unit
    variables = {
        "excerpt": quantity(plane, recorded[:, shown], unit, "signal"),
        "reconstruction": quantity(("k", *plane), rebuilt, unit, "mean plus k components"),
    }
    if unmixing is not None:
        sources = ((values - pca.mean) @ unmixing.T).astype(np.float32)
        variables["ica_source"] = quantity(("excerpt_time", "ic"), sources, "1", "source")
    return xr.Dataset(
        variables,
        {
            "excerpt_time": quantity("excerpt_time", time_s, "s", "time"),
            "excerpt_channel": text("excerpt_channel", np.array(recording.names)[shown], "channel"),
            "k": quantity("k", ks, "1", "components kept"),
        },
    )
