"""A high-pass of 0.1 Hz costs no window and no trial, and its ends err by nothing that matters."""

import numpy as np
import pytest
from excluded_time import coloured

from tracemill.core.events import timeline
from tracemill.core.recording import Recording
from tracemill.io.read_session import read_recording
from tracemill.settings.epochs import EpochsSettings
from tracemill.settings.preprocess import PreprocessSettings
from tracemill.signal.preprocess import as_recording, preprocess
from tracemill.spectral.entropy import compute_entropy
from tracemill.spectral.scalogram import compute_scalogram
from tracemill.spectral.spectra import compute_psd

RATE = 160


def filtered(values, rate=RATE, **settings):
    raw = Recording.from_arrays(values, rate)
    return as_recording(preprocess(raw, PreprocessSettings(highpass_hz=0.1, **settings)))


def end_errors(values, rate, **settings):
    """Band powers of a 61 s run over those of the same samples filtered within a longer one."""
    run = slice(90 * rate, 151 * rate)
    short = filtered(values[run], rate, **settings)
    truth = Recording.from_arrays(filtered(values, rate, **settings).segments[0].read()[run], rate)
    spectra = compute_psd(short)
    assert spectra.n_windows == 60
    ends = [compute_entropy(each).band_power[[0, -1]].sum("channel") for each in (short, truth)]
    whole = spectra.band_power / compute_psd(truth).band_power
    return float(abs(whole - 1).max()), float(abs(ends[0] / ends[1] - 1).max())


@pytest.mark.parametrize("design", ["butterworth", "fir"])
def test_a_61_s_run_keeps_every_window(design):
    values = 30 * coloured(np.random.default_rng(0), 240 * RATE, 16) + 5000
    values += np.linspace(0, 500, len(values))[:, None]
    whole, ends = end_errors(values, RATE, design=design)
    assert whole < 0.005 and ends < 0.1


def test_a_low_pass_beside_it_keeps_its_own_edge():
    values = np.random.default_rng(0).standard_normal(61 * RATE)
    alone = preprocess(Recording.from_arrays(values, RATE), PreprocessSettings(lowpass_hz=30))
    assert filtered(values, lowpass_hz=30).segments[0].edge == alone.segment_edge[0] > 0


def test_eeglab_sample_keeps_all_80_trials(data):
    raw = read_recording(next((data / "eeglab-sample").glob("*.set")))
    signal = as_recording(preprocess(raw, PreprocessSettings(highpass_hz=0.1)))
    events = timeline(raw, epochs=EpochsSettings(events=["square"], window_s=(-0.2, 0.8)))
    result = compute_scalogram(signal, None, events)
    assert result.event_count.max() == 80 and result.share_trials_used > 0.99
    whole, ends = end_errors(raw.segments[0].read(), 128)
    assert whole < 0.005 and ends < 0.15
