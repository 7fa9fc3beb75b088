"""Small files in real formats, for the tests of reading."""

import json
import struct

import h5py
import numpy as np

from tracemill.io.read_session import read_session
from tracemill.settings.channels import ChannelSettings
from tracemill.settings.sheet import Row


def session(*rows, **settings):
    """Rows given as dicts, and their recording."""
    parsed = [Row(**{key: str(value) for key, value in row.items()}) for row in rows]
    return parsed, read_session(parsed, ChannelSettings(**settings)).recording


def samples(recording):
    return np.concatenate([segment.read() for segment in recording.segments])


def write_edf(path, signals, onsets=None, annotations=b""):
    """Records of 1 s. A signal is (label, unit, physical range, int16 values by record)."""
    n_records = len(signals[0][3])
    if onsets is not None:
        stamps = [b"+%g\x14\x14\0" % onset for onset in onsets]
        stamps[0] += annotations
        words = np.frombuffer(b"".join(stamp.ljust(80, b"\0") for stamp in stamps), "<i2")
        signals = [*signals, ("EDF Annotations", "", (-1, 1), words.reshape(n_records, -1))]
    count = len(signals)
    head = f"{0:<8}{'':160}01.01.2000.00.00{256 * (count + 1):<8}"
    head += f"{'' if onsets is None else 'EDF+D':44}{n_records:<8}{1:<8}{count:<4}"
    fields = [
        (label, "", unit, *span, -32767, 32767, "", values.shape[1], "")
        for label, unit, span, values in signals
    ]
    widths = (16, 80, 8, 8, 8, 8, 8, 80, 8, 32)
    for cells, width in zip(zip(*fields, strict=True), widths, strict=True):
        head += "".join(f"{cell:<{width}}" for cell in cells)
    records = np.hstack([np.asarray(signal[3], "<i2") for signal in signals])
    path.write_bytes(head.encode("latin-1") + records.tobytes())
    return path


def write_ncs(path, values, times_us, rate_hz):
    """Full records of 512 samples at 0.5 µV a bit."""
    header = (
        "######## Neuralynx Data File Header\r\n-FileType NCS\r\n"
        '-ApplicationName Pegasus "2.1.3 "\r\n'
        "-TimeCreated 2020/01/01 10:00:00\r\n-TimeClosed 2020/01/01 11:00:00\r\n"
        f"-SamplingFrequency {rate_hz}\r\n-AcqEntName {path.stem}\r\n-ADChannel 0\r\n"
        "-ADBitVolts 0.0000005\r\n-InputRange 1000\r\n-InputInverted True\r\n"
    )
    layout = [("time", "<u8"), ("ids", "<u4", 2), ("valid", "<u4"), ("samples", "<i2", 512)]
    records = np.zeros(len(times_us), layout)
    records["time"], records["valid"] = times_us, 512
    records["samples"] = np.reshape(values, (-1, 512))
    path.write_bytes(header.encode().ljust(16384, b"\0") + records.tobytes())
    return path


def write_nsx(path, blocks):
    """Version 2.3 at 30 kHz and 0.25 µV a bit. `blocks` holds samples by their time stamp."""
    count = next(iter(blocks.values())).shape[1]
    content = struct.pack(
        "<8s2BI16s256s2I", b"NEURALCD", 2, 3, 314 + 66 * count, b"", b"", 1, 30000
    )
    content += struct.pack("<8HI", 2020, 1, 3, 1, 0, 0, 0, 0, count)
    for number in range(1, count + 1):
        ranges = (-32764, 32764, -8191, 8191)
        content += struct.pack(
            "<2sH16s2B4h36s", b"CC", number, b"elec%d" % number, 1, number, *ranges, b"uV"
        )
    for stamp, values in blocks.items():
        content += struct.pack("<B2I", 1, stamp, len(values)) + values.astype("<i2").tobytes()
    path.write_bytes(content)


def write_nwb(path, data, *, rate_hz=None, timestamps=None, trials=(), positions=None):
    """Volts at 1 µV a bit, on two shanks."""
    with h5py.File(path, "w") as file:
        series = file.create_group("acquisition/probe")
        series.attrs["neurodata_type"] = "ElectricalSeries"
        series.create_dataset("data", data=data, chunks=True).attrs.update(
            unit="volts", conversion=1e-6
        )
        count = data.shape[1]
        series["electrodes"] = np.arange(count)
        if timestamps is None:
            series.create_dataset("starting_time", data=100.0).attrs["rate"] = rate_hz
        else:
            series["timestamps"] = timestamps
        table = file.create_group("general/extracellular_ephys/electrodes")
        table["id"], table["group_name"] = np.arange(count), [b"a", b"b"] * (count // 2) or [b"a"]
        if positions is not None:
            table["rel_x"], table["rel_y"] = np.transpose(positions)
        if trials:
            for name, column in zip(
                ("start_time", "stop_time", "condition"), zip(*trials, strict=True), strict=True
            ):
                file[f"intervals/trials/{name}"] = list(column)
    return path


def write_open_ephys(folder, data, sample_numbers, names, pulse=None):
    """One recording at 30 kHz and 0.195 µV a bit. `pulse` is two sample numbers."""
    stream = folder / "continuous" / "Board-100.Rhythm"
    stream.mkdir(parents=True)
    data.astype("<i2").tofile(stream / "continuous.dat")
    np.save(stream / "sample_numbers.npy", sample_numbers)
    np.save(stream / "timestamps.npy", sample_numbers / 30000)
    shared = {"sample_rate": 30000, "stream_name": "Rhythm"}
    channels = [{"channel_name": name, "bit_volts": 0.195, "units": "uV"} for name in names]
    continuous = {
        "folder_name": f"{stream.name}/",
        "num_channels": len(names),
        "channels": channels,
    }
    events = []
    if pulse:
        lines = folder / "events" / stream.name / "TTL"
        lines.mkdir(parents=True)
        arrays = {"sample_numbers": pulse, "timestamps": np.divide(pulse, 30000)}
        for name, values in (arrays | {"states": [2, -2], "full_words": [2, 0]}).items():
            np.save(lines / f"{name}.npy", values)
        events = [{"folder_name": f"{stream.name}/TTL/", "channel_name": "TTL In", **shared}]
    structure = {"GUI version": "0.6.7", "continuous": [continuous | shared], "events": events}
    (folder / "structure.oebin").write_text(json.dumps(structure))
