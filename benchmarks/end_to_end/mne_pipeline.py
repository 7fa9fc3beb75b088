"""MNE-BIDS-Pipeline on the three motor runs of eegmmidb S001."""

import os
import shutil
import sys
from pathlib import Path

from benchmarks.runs import Cost, timed, write_study

RUNS = ("06", "10", "14")
CONFIG = """\
bids_root = "bids"
deriv_root = "derivatives"
subjects = ["001"]
task = "motor"
ch_types = ["eeg"]
l_freq, h_freq = 1.0, 40.0
spatial_filter = "ica"
ica_use_ecg_detection = False
eog_channels = ["Fp1"]
conditions = ["T1", "T2"]
contrasts = [("T1", "T2")]
epochs_tmin, epochs_tmax = -1.0, 4.0
time_frequency_conditions = ["T1", "T2"]
run_source_estimation = False
n_jobs = {cores}
"""


def motor_runs() -> list[Path]:
    folder = Path(os.environ["TRACEMILL_DATA"], "eegmmidb/S001")
    return [folder / f"S001R{run}.edf" for run in RUNS]


def motor_study(folder: Path) -> Path:
    """The same runs as a Tracemill study, with the same filter and classes."""
    (folder / "raw").mkdir(parents=True)
    for path in motor_runs():
        shutil.copyfile(path, folder / "raw" / path.name)
    config = "preprocess: {highpass_hz: 1, lowpass_hz: 40}\nclassify: {classes: [T1, T2]}\n"
    return write_study(folder, {"session": "S001", "path": "raw/*.edf"}, config)


def write_bids(folder: Path, cores: int = 2) -> Path:
    import mne
    import mne_bids

    for number, path in enumerate(motor_runs(), 1):
        raw = mne.io.read_raw_edf(path, verbose="error")
        mne.datasets.eegbci.standardize(raw)
        raw.set_montage("colin27_1005")
        raw.info["line_freq"] = 60
        place = mne_bids.BIDSPath("001", task="motor", run=number, root=folder / "bids")
        options = {"allow_preload": True, "format": "EDF", "verbose": "error"}
        mne_bids.write_raw_bids(raw.load_data(verbose="error"), place, overwrite=True, **options)
    (folder / "settings.py").write_text(CONFIG.format(cores=cores))
    return folder


def run_pipeline(folder: Path) -> Cost:
    command = [Path(sys.executable).with_name("mne_bids_pipeline"), "--config", "settings.py"]
    return timed(command, folder, MPLBACKEND="agg")
