"""The script that a lab would write for one extracellular session, with Tracemill's settings.

`python -m benchmarks.end_to_end.glue_script STUDY CHANNELS` prints each part's wall time as JSON.
It takes the frequencies and windows from the study's results, and draws and stores nothing. Imports
and compiling are not timed.
"""

import json
import sys
import tempfile
import time
import warnings
from pathlib import Path

import antropy
import fcwt
import mne
import numpy as np
import probeinterface
import spikeinterface.full as si
import xarray as xr
from scipy.signal import resample_poly
from sklearn.decomposition import FastICA

from tracemill.simulate.extracellular import GAIN_UV, RATE_HZ

FIELD_HZ = 1000
CORES = 2
PIECE_S = 30


def downsample(raw: np.ndarray) -> np.ndarray:
    step, factor = int(PIECE_S * RATE_HZ), int(RATE_HZ / FIELD_HZ)
    pieces = (raw[start : start + step].astype("f4") for start in range(0, len(raw), step))
    field = np.concatenate([resample_poly(piece, 1, factor, axis=0) for piece in pieces])
    return np.ascontiguousarray(field.T * np.float32(GAIN_UV))


def wavelets(field: np.ndarray, frequency_hz: np.ndarray) -> None:
    step = PIECE_S * FIELD_HZ
    band = (float(frequency_hz.min()), float(frequency_hz.max()), len(frequency_hz))
    for channel in field:
        for start in range(0, len(channel), step):
            _, coefficients = fcwt.cwt(
                channel[start : start + step], FIELD_HZ, *band, nthreads=CORES
            )
            np.abs(coefficients).mean(axis=1)


def sort(recording: si.BaseRecording) -> None:
    with tempfile.TemporaryDirectory() as folder:
        si.run_sorter("tridesclous2", recording, f"{folder}/out", apply_motion_correction=False)


def main(study: Path, n_channels: int) -> dict[str, float]:
    results = study / "results/sessions/raw"
    frequency_hz = xr.open_dataset(results / "scalogram.nc").frequency.values
    n_fft = 2 * (xr.open_dataset(results / "spectra.nc").sizes["frequency"] - 1)
    window = round(float(xr.open_dataset(results / "entropy.nc").attrs["window_s"]) * FIELD_HZ)
    recording = si.read_binary(study / "raw/raw.bin", RATE_HZ, "int16", n_channels)
    probes = probeinterface.read_probeinterface(study / "raw/probe.json")
    recording = recording.set_probegroup(probes) or recording
    si.set_global_job_kwargs(n_jobs=CORES, pool_engine="thread", progress_bar=False)
    sort(recording.frame_slice(0, int(20 * RATE_HZ)))
    seconds = {}

    def part(name: str, work):
        start = time.perf_counter()
        result = work()
        seconds[name] = time.perf_counter() - start
        return result

    raw = np.memmap(study / "raw/raw.bin", "<i2", "r").reshape(-1, n_channels)
    field = part("resample_poly", lambda: downsample(raw))
    welch = {"n_fft": n_fft, "n_overlap": n_fft // 2, "window": "hann", "verbose": "error"}
    part("Welch", lambda: mne.time_frequency.psd_array_welch(field, FIELD_HZ, **welch))
    part("fCWT", lambda: wavelets(field, frequency_hz))
    windows = field[:, : field.shape[1] // window * window].reshape(-1, window)
    part("antropy", lambda: antropy.spectral_entropy(windows, FIELD_HZ, normalize=True))
    part("FastICA", lambda: FastICA(random_state=0).fit(field.T))
    part("Tridesclous 2", lambda: sort(recording))
    return seconds


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(main(Path(sys.argv[1]), int(sys.argv[2]))))
