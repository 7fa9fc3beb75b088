"""Extracellular recordings with known spikes, of any size, rendered as they are read."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import probeinterface
from numpy.typing import NDArray
from scipy.special import ndtri

from tracemill.core.arrays import Floats, Floats32
from tracemill.core.recording import Channel, Recording, Scale, Segment
from tracemill.core.spike_trains import SpikeTrains
from tracemill.numerics.chunks import iter_chunks
from tracemill.settings.vocabulary import MICROVOLT
from tracemill.simulate.lfp import Field, background_field
from tracemill.simulate.spike_trains import merged, poisson_times
from tracemill.simulate.waveforms import cell_waveforms, scattered_cells, site_positions

RATE_HZ = 30000.0
GAIN_UV = 0.195
"""Microvolts a bit, as on Intan's amplifiers."""
NOISE_UV = 8.0
LEVELS = 1 << 16


@dataclass(frozen=True, eq=False)
class Extracellular:
    """A simulated recording and its truth.

    `waveforms` is shaped (unit, time, channel), in µV; its middle sample lands on the sample
    nearest each spike's time. The noise is white and independent between channels.
    """

    spikes: SpikeTrains
    waveforms: Floats32
    sites_um: Floats
    duration_s: float
    rate_hz: float = RATE_HZ
    noise_uv: float = NOISE_UV
    field: Field | None = None
    seed: int = 0

    @property
    def recording(self) -> Recording:
        """The lazy recording, stored as int16. Its samples do not depend on how it is read."""
        channels = tuple(
            Channel(f"ch{index}", unit=MICROVOLT, position_um=tuple(site))
            for index, site in enumerate(self.sites_um.tolist())
        )
        count = round(self.duration_s * self.rate_hz)
        segment = Segment(0.0, count, self._render, Scale.uniform(len(channels), GAIN_UV))
        return Recording(channels, self.rate_hz, (segment,), kind="spikes")

    def write(self, folder: Path) -> None:
        """Write `raw.bin` (int16), `probe.json`, `true_spikes.tsv` and `true_waveforms.npy`."""
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "raw.bin").open("wb") as raw:
            for chunk in iter_chunks(self.recording):
                chunk.stored.tofile(raw)
        probe = probeinterface.Probe(ndim=2, si_units="um")
        probe.set_contacts(self.sites_um, shapes="circle", shape_params={"radius": 6})
        probe.set_device_channel_indices(np.arange(len(self.sites_um)))
        probeinterface.write_probeinterface(folder / "probe.json", probe)
        table = np.column_stack([self.spikes.time_s, self._units])
        np.savetxt(folder / "true_spikes.tsv", table, "%.6f\t%d", header="time\tunit", comments="")
        np.save(folder / "true_waveforms.npy", self.waveforms)

    @cached_property
    def _units(self) -> NDArray[np.int64]:
        units = self.spikes.unit
        return np.zeros(len(self.spikes.time_s), np.int64) if units is None else units

    @cached_property
    def _onsets(self) -> NDArray[np.int64]:
        troughs = np.rint(self.spikes.time_s * self.rate_hz).astype(np.int64)
        return troughs - self.waveforms.shape[1] // 2

    @cached_property
    def _reached(self) -> list[slice]:
        """The run of channels on which each unit shows."""
        shown = (waveform.any(axis=0) for waveform in self.waveforms)
        return [slice(row.argmax(), len(row) - row[::-1].argmax()) for row in shown]

    def _render(self, start: int, stop: int) -> NDArray[np.int16]:
        values = _white_noise(self.seed, start, stop, len(self.sites_um))
        values *= self.noise_uv
        if self.field is not None:
            values += self.field.at(np.arange(start, stop) / self.rate_hz)
        length = self.waveforms.shape[1]
        inside = slice(*np.searchsorted(self._onsets, [start - length + 1, stop]))
        onsets = (self._onsets[inside] - start).tolist()
        for onset, unit in zip(onsets, self._units[inside].tolist(), strict=True):
            first, last = max(onset, 0), min(onset + length, len(values))
            sites = self._reached[unit]
            values[first:last, sites] += self.waveforms[unit, first - onset : last - onset, sites]
        values *= 1 / GAIN_UV
        return np.rint(values, out=values).clip(-32768, 32767, out=values).astype("<i2")


def simulate_extracellular(
    n_channels: int = 4,
    duration_s: float = 10.0,
    n_units: int | None = None,
    *,
    seed: int = 0,
    rate_hz: float = RATE_HZ,
    firing_hz: float = 8.0,
    amplitudes_uv: tuple[float, float] = (60.0, 200.0),
    field: bool = True,
) -> Extracellular:
    """Steady Poisson units along a two-column probe; by default three for every four sites."""
    rng = np.random.default_rng(seed)
    n_units = max(3 * n_channels // 4, 2) if n_units is None else n_units
    sites = site_positions(n_channels)
    cells = scattered_cells(sites, n_units, rng)
    amplitudes = rng.permutation(np.geomspace(*amplitudes_uv, n_units))
    return Extracellular(
        spikes=merged([poisson_times(firing_hz, duration_s, rng) for _ in range(n_units)]),
        waveforms=cell_waveforms(sites, cells, amplitudes, rate_hz, rng),
        sites_um=sites,
        duration_s=duration_s,
        rate_hz=rate_hz,
        field=background_field(n_channels, rng) if field else None,
        seed=seed,
    )


@cache
def _normal_quantiles() -> Floats32:
    return ndtri((np.arange(LEVELS) + 0.5) / LEVELS).astype(np.float32)


def _white_noise(seed: int, start: int, stop: int, n_channels: int) -> Floats32:
    """Rows of one endless table of standard normal values.

    Each value takes exactly 16 random bits, so the generator can jump straight to any row.
    """
    words, spare = divmod(int(start) * n_channels, 4)
    count = (stop - start) * n_channels
    generator = np.random.PCG64([seed, LEVELS]).advance(words)
    levels = generator.random_raw(count // 4 + 2).view(np.uint16)[spare : spare + count]
    return _normal_quantiles().take(levels, mode="wrap").reshape(-1, n_channels)
