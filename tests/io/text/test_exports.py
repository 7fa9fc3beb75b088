"""Text as instruments export it: samples with headers, comments and markers around and between."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from recording_files import samples

from tracemill.errors import InputError
from tracemill.io.read_session import analysed, read_recording

VALUES = np.random.default_rng(0).normal(0, 1, (900, 2)).round(4)


def rows(form, first=0, last=900):
    """`form` may use the row's number n, its time t at 500 Hz, and its values a and b."""
    return "".join(
        form.format(n=n, t=f"{n / 500:.3f}", a=a, b=b) + "\n"
        for n, (a, b) in enumerate(VALUES[first:last].tolist())
    )


@pytest.fixture(params=[1 << 20, 1500], ids=["whole", "in blocks"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr("tracemill.io.text.rows.BLOCK_VALUES", request.param)

    def read(text, **columns):
        (tmp_path / "a.txt").write_text(text)
        return read_recording(tmp_path / "a.txt", **columns)

    return read


def marks(recording):
    return [(round(event.onset_s, 6), event.label) for event in recording.events]


LVM = (
    "LabVIEW Measurement\t\nWriter_Version\t2\n***End_of_Header***\t\n\t\nChannels\t2\t\t\n"
    "Samples\t900\t900\t\nDate\t2021/03/04\t2021/03/04\t\nTime\t05:06:07\t05:06:07\t\n"
    "Y_Unit_Label\tmV\tmV\t\nX0\t0.0E+0\t0.0E+0\t\nDelta_X\t0.002\t0.002\t\n***End_of_Header***\t\t\t\n"
    "X_Value\tA\tB\tComment\n"
)
LISTED = "s.acq\n2 msec/sample\n2 channels\nA\nmV\nB\nmV\n"
FORMS = {
    "a row of counts": LISTED + "sec,CH1,CH2,\n,900,900,\n" + rows("{t},{a},{b},"),
    "no row of counts": LISTED + "CH1\tCH2\n" + rows("{a}\t{b}"),
    "two headers": LVM + rows("{t}\t{a}\t{b}"),
    "two headers and decimal commas": (LVM + rows("\t{a}\t{b}")).replace(".", ","),
    "a time for each": "Y_Unit_Label\tmV\t\tmV\nDelta_X\t0.002\t\t0.002\nX_Value\tA\tX_Value\tB\n"
    + rows("{t}\t{a}\t{t}\t{b}"),
    "keys and no times": "Interval=\t2 ms\nChannelTitle=\tA\tB\n"
    + "UnitName=\t*\tmV\nRange=\t5 mV\t1 V\n"
    + rows("{a}\t{b}"),
    "sizes above": 'ATF\t1.0\n2\t3\t1\n"Mode=Gap"\n"Scale=x"\n"Time (ms)"\t"A (mV)"\t"B (mV)"\n'
    + "".join(f"{2 * n}\t{a}\t{b}\n" for n, (a, b) in enumerate(VALUES.tolist())),
    "units below": "Time;A;B\n(s);(mV);(mV)\n\n" + rows("{t};{a};{b}"),
    "one unit": "# Unit: mV\n# Sampling period: 2 ms\n# A B\n" + rows("{a} {b}"),
    "a footer": "t,A (mV),B (mV)\n" + rows("{t},{a},{b}") + "\nMean,0.1,0.2\nEnd of data\n",
    "comments between": "t A(mV) B(mV)\n# on\n"
    + rows("{t} {a} {b}").replace("\n0.5", "\n# on\n0.5"),
    "a header on each page": "t,A (mV),B (mV)\n"
    + rows("{t},{a},{b}").replace("\n1.000", "\nt,A (mV),B (mV)\n1.000"),
    "another table": "Devices\n500\n,,EMG\nFrame,Sub Frame,A,B\n,,mV,mV\n"
    + "".join(f"{1 + n // 2},{n % 2},{a},{b}\n" for n, (a, b) in enumerate(VALUES.tolist()))
    + "\nTrajectories\n250\n,,Knee,,\nFrame,Sub Frame,X,Y,Z\n,,mm,mm,mm\n"
    + rows("{n},0,{a},{b},{a}"),
    "a cut last row": "t,A (mV),B (mV)\n" + rows("{t},{a},{b}") + "1.800,0.3",
    "a cut last stamp": "A (mV),B (mV),time\n"
    + "".join(f"{a},{b},{1614834367000 + 2 * n}\n" for n, (a, b) in enumerate(VALUES.tolist()))
    + "0.1,0.2,16148",
}


@pytest.mark.parametrize("form", FORMS)
def test_an_export_gives_its_samples_names_units_and_rate(read, form):
    recording = read(FORMS[form])
    assert (recording.names, recording.rate_hz, len(recording.segments)) == (["A", "B"], 500, 1)
    np.testing.assert_allclose(samples(recording), 1000 * VALUES, rtol=1e-6)
    is_noted = any("not read" in note or "left out" in note for note in recording.notes)
    assert is_noted == (form in ("a footer", "another table") or "cut" in form)
    assert not recording.events


def test_blocks_keep_their_pauses_units_and_comments(read):
    def header(day, unit):
        timing = f"Interval=\t0.002 s\nExcelDateTime=\t{day}\tx\n"
        return f"{timing}ChannelTitle=\tA\tB\nRange=\t2 mV\t2 {unit}\n"

    second = rows("{t}\t{a}\t{b}", 600).splitlines(keepends=True)
    second[50] = second[50].replace("\n", "\t#* drug in #2 10 mM \n")
    recording = read(
        header(44259.5, "mV")
        + rows("{t}\t{a}\t{b}", 0, 600)
        + header(44259.75, "V")
        + "".join(second)
    )
    assert (recording.starts_s.tolist(), recording.start_time) == (
        [0, 21600],
        datetime(2021, 3, 4, 12),
    )
    assert marks(recording) == [(21600.1, "drug in"), (21600.1, "10 mM")]
    np.testing.assert_allclose(recording.segments[1].read(), VALUES[600:] * [1e3, 1e6], rtol=1e-6)
    with pytest.raises(InputError, match="differ in rate"):
        read("Interval=\t2 ms\n" + rows("{a}\t{b}") + "Interval=\t4 ms\n" + rows("{a}\t{b}"))


def test_markers_on_rows_and_lines_of_their_own(read):
    lines = rows("{t},{a},{b},").splitlines()
    lines[700] += "moved"
    lines[500:500] = ["0.999,,,blink", "0.999,,,jaw"]
    lines[300:300] = ["light on"]
    recording = read("\n".join(["time (s),A,B,note", *lines, "1.799,,,end"]))
    assert sorted(marks(recording)) == [
        (0.6, "light on"),
        (0.999, "blink"),
        (0.999, "jaw"),
        (1.4, "moved"),
        (1.799, "end"),
    ]
    np.testing.assert_allclose(samples(recording), VALUES, rtol=1e-6)


def in_bursts(count, step=1):
    """At 250 Hz, delivered 30 at a time, with a pause of a minute and five samples lost."""
    number = np.delete(np.arange(count), range(1000, 1005))
    arrival_s = (number // 30 + 1) * 0.12 + 1e-4 * (number % 30) + 60 * (number >= 2100)
    stamps = (1614834367000 + 1e3 * arrival_s).round(1)
    table = {"Sample Index": step * number % 256, "A": np.sin(number), "Timestamp": stamps}
    return pd.DataFrame(table).to_csv(index=False)


@pytest.mark.parametrize("step", [1, 2])
def test_a_rate_and_a_counter_outrank_stamps_in_bursts_but_not_a_pause(read, step):
    for recording in (
        read("%Sample Rate = 250 Hz\n" + in_bursts(3000, step)),
        read(in_bursts(3000, step).replace("\n", "\n0.0,0.0,0.0\n", 1), rate_hz=250),
    ):
        assert (recording.rate_hz, recording.names) == (250, ["A"])
        assert recording.starts_s == pytest.approx([0, 4.02, 68.4], abs=0.13)
    with pytest.raises(InputError, match=r"bursts.*`rate_hz`"):
        read(in_bursts(3000, step))


def test_a_headsets_own_columns_are_not_analysed(read):
    names = "RAW_TP9,Delta_TP9,HSI_TP9,HeadBandOn,EEG.AF3,CQ.AF3,POW.AF3.Theta,EEG.RawCq"
    recording = read(f"t,{names}\n" + rows("{t}" + ",{a}" * 8))
    assert analysed(recording).names == ["RAW_TP9", "EEG.AF3"]


@pytest.mark.parametrize("damage", ["OVER,OVER\nOVER,OVER", "1.5,2.5x"])
@pytest.mark.parametrize("place", [400, 900])
def test_damage_among_the_samples_is_never_skipped(read, damage, place):
    text = "A,B\n" + rows("{a},{b}", 0, place) + f"{damage}\n" + rows("{a},{b}", place - 1)
    with pytest.raises(InputError, match=f"line {place + 2}:"):
        read(text, rate_hz=1)
