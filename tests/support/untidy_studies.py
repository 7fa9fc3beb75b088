"""Small studies on disk, as untidy as a lab's, and their classification through the library."""

from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from labelled_signals import quick
from scipy.signal import lfilter

from tracemill.decoding.across_sessions import evaluate_pooled
from tracemill.decoding.features.compute import compute_features
from tracemill.decoding.within_session import evaluate_classifiers
from tracemill.errors import InputError
from tracemill.io.annotations.events import read_events
from tracemill.io.read_session import read_session
from tracemill.study.load_sheet import read_sheet

RATE_HZ = 256


def voice(rng):
    """A maker of clips that all have one resonance and one level: a subject, or a sitting."""
    angle, level = rng.uniform(0.2, 2.9), np.exp(rng.normal(-4.5, 0.3))
    poles = [1, -1.8 * np.cos(angle), 0.81]
    return lambda seconds=2: level * lfilter([1], poles, rng.normal(size=round(seconds * RATE_HZ)))


def clip(name, values, subtype="PCM_16"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, values, RATE_HZ, subtype)
    return name


def table(name, rows, separator=","):
    pd.DataFrame(rows).to_csv(name, sep=separator, index=False)
    return name


def sessions_of(lines):
    """The rows of each session of a sheet with these lines."""
    listings = read_sheet(Path(table("sheet.tsv", lines, "\t")))
    if problems := [problem for listing in listings.values() for problem in listing.problems]:
        raise InputError("\n".join(problems))
    return {name: listing.rows for name, listing in listings.items()}


def classify_sheet(lines):
    """The result of the only session, or the pooled one."""
    features = {}
    for name, rows in sessions_of(lines).items():
        recording = read_session(rows).recording
        features[name] = compute_features(recording, read_events(rows, recording))
    if len(features) > 1:
        return evaluate_pooled(features, quick())
    return evaluate_classifiers(*features.values(), quick())


def write_null_study(rng):
    """The sheet's lines for a study whose labels go only with its subjects or files."""
    grouped, pooled = rng.random() < 0.65, rng.random() < 0.4
    n_voices, n_clips = (rng.integers(10, 15), rng.integers(2, 5)) if grouped else (24, 1)
    rows = []
    for number, label in enumerate(rng.permutation(np.arange(n_voices) % 2)):
        speak = voice(rng)
        for _ in range(n_clips):
            row = {"label": ["go left", "stop"][label], "group": f"rat {number + 1}"}
            rows.append(row | {"values": speak(3)})
    rows += [_copy(row, rng, grouped) for row in rows if rng.random() < (0.2 if grouped else 0.8)]
    for row, number in zip(rows, rng.permutation(len(rows)), strict=True):
        ending, subtype = [("wav", "PCM_16"), ("wav", "FLOAT"), ("flac", "PCM_24")][rng.integers(3)]
        row["path"] = clip(f"raw/take{number}.{ending}", row.pop("values")[: 2 * RATE_HZ], subtype)
        row["session"] = f"day{rng.integers(4)}" if pooled else "all"
    if pooled:  # some files are listed in two sessions
        rows += [row | {"session": "again"} for row in rows if rng.random() < 0.3]
    rows = _retyped(rows, rng) if grouped else [row | {"group": ""} for row in rows]
    if rng.random() < 0.5:
        return rows
    headers = {
        "path": rng.choice(["file", "fname", "Name", "clip"]),
        "label": rng.choice(["label", "Class", "diagnosis"]),
        "group": rng.choice(["group", "subject_id", "Patient", "Animal ID", "who"]),
    }
    listed = {row["path"]: {headers[key]: row[key] for key in headers} for row in rows[::-1]}
    labels = table("labels.csv", list(listed.values())[::-1], rng.choice([",", ";", "\t"]))
    return [{"session": r["session"], "path": r["path"], "label_table": labels} for r in rows]


def _copy(row, rng, grouped):
    """The same samples at another gain, perhaps a later excerpt, perhaps under the wrong label."""
    start = rng.choice([0, 0, rng.integers(RATE_HZ // 2)])
    wrong = not grouped and rng.random() < 0.1
    label = {"stop": "go left", "go left": "stop"}[row["label"]] if wrong else row["label"]
    return row | {"label": label, "values": rng.choice([1, 0.37, -2]) * row["values"][start:]}


def _retyped(rows, rng):
    """Other spellings; and merged cells, or shuffled rows with a few blanks."""
    spellings = [str, str.upper, str.title, lambda name: name.replace(" ", ""), " {} ".format]
    merged = rng.random() < 0.3
    rows = sorted(rows, key=lambda row: row["group"]) if merged else rng.permutation(rows).tolist()
    blanks = rng.choice([0, 0.1])
    typed = []
    for above, row in zip([{}, *rows], rows, strict=False):
        blank = above.get("group") == row["group"] if merged else rng.random() < blanks
        row = row | {tag: rng.choice(spellings)(row[tag]) for tag in ("label", "group")}
        typed.append(row | {"group": ""} if blank else row)
    return typed
