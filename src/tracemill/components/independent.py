"""ICA of a recording: the high-passed sample, the mixing matrix and the variables stored."""

from dataclasses import dataclass

import numpy as np
import scipy.signal
import xarray as xr

from tracemill.components.covariance import Covariance
from tracemill.components.ica import Rotation, fit_rotation
from tracemill.components.labels import Sources, label_variables
from tracemill.components.pca import Floats, fit_pca, peak_signs
from tracemill.components.sampling import bounded_spans, evenly
from tracemill.errors import InputError, NotApplicable
from tracemill.quantities import metric, quantity
from tracemill.recording import Recording, Samples
from tracemill.settings.components import ComponentsSettings
from tracemill.signal.biquads import settling_samples, zero_phase
from tracemill.signal.chunks import Chunk, iter_chunks, parallel_map

SAMPLE_VALUES, SAMPLE_ROWS = 1 << 24, 300_000
"""Bounds on the sample. At this size, sampling error costs a source under 0.001 of its r."""

EVIDENCE_VALUES = 1 << 22
"""Values of the sources from which labels are judged."""

PIECE_S = 20.0
"""The sample is made of runs of up to this length, which hold a good many heartbeats."""

MARGIN_RESIDUE = 0.01
"""A transient is the same mixture of the same sources, so a short margin is enough."""

ROWS_A_SOURCE = 10
"""With fewer samples than this for each source, any data can be made to look independent."""

FULL_RANK, REDUCED_RANK = 128, 64
"""The cost grows with the square of the number of sources, so dense probes are reduced by PCA."""


@dataclass(frozen=True, eq=False)
class Unmixing:
    """`mixing` (channel, ic) and `unmixing` (ic, channel), for sources of unit variance.

    Sources are in descending order of `explained`, and each one's largest weight is positive.
    """

    mixing: Floats
    unmixing: Floats
    explained: Floats
    rotation: Rotation


def independent_variables(
    recording: Recording,
    covariance: Covariance,
    settings: ComponentsSettings,
    scale: Floats,
    *,
    seed: int,
    threads: int,
) -> xr.Dataset:
    """Fit and label. Shares of variance are those of the channels used, divided by `scale`."""
    highpass_hz = _highpass_hz(settings, recording.rate_hz)
    monitors = [
        index
        for index, channel in enumerate(recording.channels)
        if channel.role in ("eog", "ecg") and index not in covariance.used
    ]
    width, rank = len(covariance.used), covariance.rank
    sampled = recording.select([*covariance.used, *monitors])
    pieces = _sample(sampled, width, highpass_hz, threads)
    wanted = min(settings.ica_components or (rank if rank <= FULL_RANK else REDUCED_RANK), rank)
    count = sum(map(len, pieces))
    if count < ROWS_A_SOURCE * wanted:
        raise NotApplicable(f"{count} samples are too few to unmix {wanted} components.")
    kept = evenly(len(pieces), len(pieces) * EVIDENCE_VALUES // (count * wanted) + 1)
    witnessed = [pieces[index] for index in kept]
    rows = np.concatenate([piece[:, :width] for piece in pieces])
    del pieces
    found = unmix(rows, wanted, settings.max_iterations, scale, seed=seed, threads=threads)
    weights = found.unmixing.T.astype(np.float32)
    sources = Sources(
        [piece[:, :width] @ weights for piece in witnessed],
        np.concatenate([piece[:, width:] for piece in witnessed]),
        found.mixing,
        sampled,
    )
    variables = _variables(found, recording.unit).merge(label_variables(sources))
    return variables.assign_attrs(ica_highpass_hz=highpass_hz, ica_samples=count)


def unmix(
    rows: Samples,
    n_components: int,
    max_iterations: int,
    scale: Floats | float = 1.0,
    *,
    seed: int = 0,
    threads: int = 1,
) -> Unmixing:
    """ICA of finite `rows` (time, channel), in their leading `n_components` directions."""
    pca = fit_pca(rows, n_components, standardise=True)
    if pca.rank == 0:
        raise NotApplicable("Nothing is left to unmix after the high-pass.")
    axes, spread = pca.axes[: pca.rank], np.sqrt(pca.variance[: pca.rank, None])
    white = pca.project(rows, pca.rank)
    white /= spread.T.astype(np.float32)
    rotation = fit_rotation(white, max_iterations, seed=seed, threads=threads)
    unmixing = rotation.matrix @ (axes / spread) / pca.scale
    patterns = rotation.matrix @ (axes * spread) * pca.scale
    explained = np.sum((patterns / scale) ** 2, axis=1) / np.sum((pca.scale / scale) ** 2)
    order = np.argsort(-explained)
    signs = peak_signs(patterns)[:, None]
    return Unmixing(
        (patterns * signs)[order].T, (unmixing * signs)[order], explained[order], rotation
    )


def _highpass_hz(settings: ComponentsSettings, rate_hz: float) -> float:
    if settings.ica_highpass_hz is None:
        return min(1.0, rate_hz / 100)
    if settings.ica_highpass_hz >= rate_hz / 2:
        raise InputError(
            f"components.ica_highpass_hz is {settings.ica_highpass_hz:g} Hz. Lower it to under "
            f"{rate_hz / 2:g} Hz, half the signal's rate."
        )
    return settings.ica_highpass_hz


def _sample(recording: Recording, width: int, highpass_hz: float, threads: int) -> list[Samples]:
    """High-passed runs of samples, without those that any of the first `width` channels lacks."""
    most = min(SAMPLE_VALUES // len(recording.channels), SAMPLE_ROWS)
    length = min(max(round(PIECE_S * recording.rate_hz), 2000), most // 8)
    sos, margin = None, 0
    if highpass_hz:
        sos = scipy.signal.butter(2, highpass_hz, "highpass", fs=recording.rate_hz, output="sos")
        margin = min(settling_samples(sos, MARGIN_RESIDUE), length)

    def prepare(chunk: Chunk) -> Samples:
        values = chunk.values()
        if sos is not None:
            zero_phase(values, sos, chunk.lead, chunk.trail)
        finite = np.isfinite(values[chunk.core, :width])
        return values[chunk.core] if finite.all() else values[chunk.core][finite.all(axis=1)]

    spans = bounded_spans(recording.settled_spans(), length, most)
    pieces = parallel_map(prepare, iter_chunks(recording, length, margin, spans), threads)
    return [piece for piece in pieces if len(piece)]


def _variables(found: Unmixing, unit: str) -> xr.Dataset:
    rotation, count = found.rotation, len(found.explained)
    return xr.Dataset(
        {
            "ica_mixing": quantity(("channel", "ic"), found.mixing, unit, "mixing matrix"),
            "ica_unmixing": quantity(("ic", "channel"), found.unmixing, f"1/{unit}", "unmixing"),
            "ica_explained": quantity("ic", found.explained, "1", "share of the variance"),
            "n_ica_components": metric(count, "1", "independent components"),
            "ica_converged": metric(int(rotation.converged), "1", "1 if ICA converged"),
            "ica_iterations": metric(rotation.iterations, "1", "steps that ICA took"),
        },
        {"ic": quantity("ic", np.arange(count), "1", "independent component")},
    )
