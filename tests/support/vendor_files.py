"""Writers of acquisition systems' files, after each format's own description."""

import json
import struct

import numpy as np

COUNTS = np.random.default_rng(0).integers(-500, 500, (6000, 8)).astype("<i2")
"""Samples for any test that needs some."""


def write_spikeglx(path, values, names, **tags):
    """`names` maps each saved channel's name to its number. A tag set to None is left out."""
    device = {"nidq": "ni", "obx": "ob"}.get(path.name.split(".")[-2], "im")
    meta = {
        f"{device}SampRate": 30000,
        f"{device}AiRangeMax": 0.6 if device == "im" else 5,
        "nSavedChans": len(names),
        "fileSizeBytes": 2 * np.size(values),
        "firstSample": 0,
        "fileCreateTime": "2021-03-04T05:06:07",
        "~snsChanMap": "(384,384,1)" + "".join(f"({n};{at}:{at})" for n, at in names.items()),
    }
    if device == "im":
        sites = (f"({site} 0 0 {(500, 1000)[site % 2]} 250 1)" for site in range(384))
        meta |= {
            "imDatPrb_type": 0,
            "imDatPrb_pn": "NP1000",
            "~imroTbl": f"(0,384){''.join(sites)}",
        }
    meta |= {f"~{tag}" if str(v).startswith("(") else tag: v for tag, v in tags.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    np.asarray(values, "<i2").tofile(path)
    lines = (f"{tag}={value}\r\n" for tag, value in meta.items() if value is not None)
    path.with_suffix(".meta").write_text("".join(lines))
    return path


def write_oebin(folder, streams, version="0.6.7"):
    """Each stream is (folder, rate, channels' names, values, first sample number, edges).

    An edge is a sample number and a signed line.
    """
    continuous, events, is_old = [], [], version < "0.6"
    for name, rate_hz, channels, values, first, edges in streams:
        lines = f"{name}/{'TTL_1' if is_old else 'TTL'}"
        numbers, states = np.reshape(edges, (-1, 2)).astype(int).T
        for place, stamps in (
            (f"continuous/{name}", first + np.arange(len(values))),
            (f"events/{lines}", numbers),
        ):
            (folder / place).mkdir(parents=True)
            np.save(folder / place / "timestamps.npy", stamps if is_old else stamps / rate_hz)
            if not is_old:
                np.save(folder / place / "sample_numbers.npy", stamps)
        np.save(folder / "events" / lines / f"{'channel_' * is_old}states.npy", states.astype("i2"))
        np.asarray(values, "<i2").tofile(folder / "continuous" / name / "continuous.dat")
        shared = {"sample_rate": rate_hz} | ({} if is_old else {"stream_name": name.split(".")[1]})
        listed = [{"channel_name": one, "bit_volts": 0.195, "units": ""} for one in channels]
        continuous.append(
            {"folder_name": f"{name}/", "channels": listed, "num_channels": len(listed), **shared}
        )
        events.append({"folder_name": f"{lines}/", "channel_name": "TTL", **shared})
    structure = {"GUI version": version, "continuous": continuous, "events": events}
    (folder / "structure.oebin").write_text(json.dumps(structure))


def _qstring(text):
    return struct.pack("<I", 2 * len(text)) + text.encode("utf-16-le")


def intan_header(n_sites, n_lines=0, stimulates=False):
    """Version 3 at 20 kHz, with amplifiers on port A and digital inputs."""
    if stimulates:
        head = struct.pack("<I2hfh8fh2f2h3f", 0xD69127AC, 3, 0, 2e4, 0, *[0] * 13, 1e-6, 0, 0)
    else:
        head = struct.pack("<I2hfh6fh2f", 0xC6912702, 3, 0, 2e4, *[0] * 10)
    head += 3 * _qstring("") + struct.pack("<2h", 0, 0) + _qstring("n/a") + struct.pack("<h", 2)
    groups = (("A-{:03}", 0, n_sites), ("DIGITAL-IN-{:02}", 4 + stimulates, n_lines))
    for form, kind, count in groups:
        head += 2 * _qstring("A") + struct.pack("<3h", 1, count, 0)
        for number in range(count):
            fields = (number, number, kind, 1, *[0] * (6 + stimulates))
            head += 2 * _qstring(form.format(number)) + struct.pack(
                f"<{len(fields)}h2f", *fields, 0, 0
            )
    return head


def write_intan(path, values, first=0, word=None, currents=None):
    """One file, in blocks of 128 samples. `word` holds two digital lines."""
    parts = [
        (first + np.arange(len(values)))[:, None].astype("<i4"),
        (values.astype(int) + 2**15).astype("<u2"),
    ]
    parts += [
        np.reshape(x, (len(values), -1)).astype("<u2") for x in (currents, word) if x is not None
    ]
    blocks = [x.reshape(-1, 128, x.shape[1]).transpose(0, 2, 1).copy() for x in parts]
    content = np.hstack([x.reshape(len(x), -1).view("u1") for x in blocks]).tobytes()
    header = intan_header(values.shape[1], 2 * (word is not None), currents is not None)
    path.write_bytes(header + content)
    return path


def write_smr(path, waves, marks=None):
    """Ticks of 10 µs. A wave is (name, scale, ticks a sample, first tick, values).

    `marks` holds a tick and a unit's code for each spike.
    """
    count = len(waves) + (marks is not None)
    head = struct.pack(
        "<h10s8s3hi5hid6BH", 6, b"", b"", 10, 1, 0, 0, count, *[0] * 5, 1e-6, 0, 7, 6, 5, 4, 3, 2021
    )
    channels, blocks, place = b"", bytearray(), 512 * (2 + 140 * count // 512)
    listed = [
        (1, 0, *wave[:3], wave[3] + wave[2] * np.arange(len(wave[4])), wave[4]) for wave in waves
    ]
    if marks is not None:
        items = np.array([(tick, code, 0, 0) for tick, code in marks], "<i4")
        listed.append((6, 8, "nw", 1, 1, items[:, 0], items))
    for kind, extra, name, scale, step, ticks, items in listed:
        first_block, firsts = place + len(blocks), range(0, len(items), 32000)
        for first in firsts:
            some, times = items[first : first + 32000], ticks[first : first + 32000]
            after = place + len(blocks) + 20 + some.nbytes
            blocks += (
                struct.pack("<4i2h", -1, after, times[0], times[-1], 0, len(some)) + some.tobytes()
            )
        title = bytes([len(name)]) + name.encode()
        channels += struct.pack(
            "<h3i6h72s2ih10sf2B2f6sh",
            *(0, -1, first_block, 0, len(firsts), extra, 0, 0, 0, 0, b"", ticks[-1], step, 0),
            *(title, 0, kind, 0, scale, 0, b"\2mV", 1),
        )
    path.write_bytes((head.ljust(512, b"\0") + channels).ljust(place, b"\0") + blocks)
    return path


def write_xdf(path, streams):
    """Each stream is (name, nominal rate, stamps, rows of numbers or strings, clock offset)."""

    def chunk(tag, content):
        return struct.pack("<BIH", 4, len(content) + 2, tag) + content

    content = b"XDF:" + chunk(1, b"<info><datetime>2021-03-04T05:06:07+0100</datetime></info>")
    for number, (name, rate_hz, stamps, rows, offset_s) in enumerate(streams, 1):
        is_text, key = isinstance(rows[0], str), struct.pack("<I", number)
        facts = {
            "name": name,
            "type": "Markers" if is_text else "EEG",
            "channel_count": 1 if is_text else rows.shape[1],
            "nominal_srate": rate_hz,
            "channel_format": "string" if is_text else "float32",
        }
        described = "".join(f"<{tag}>{value}</{tag}>" for tag, value in facts.items())
        content += chunk(2, key + f"<info>{described}</info>".encode())
        parts = [chunk(4, key + struct.pack("<2d", stamps[0] + at, offset_s)) for at in (0, 5)]
        for first in range(0, len(rows), 500):
            some = [
                struct.pack("<Bd", 8, stamp)
                + (bytes([1, len(row)]) + row.encode() if is_text else row.astype("<f4").tobytes())
                for stamp, row in zip(stamps[first:], rows[first : first + 500], strict=False)
            ]
            parts.append(chunk(3, key + struct.pack("<BI", 4, len(some)) + b"".join(some)))
        content += b"".join(parts) + chunk(6, key + b"<info></info>")
    path.write_bytes(content)
    return path


def write_brainvision(path, values, markers=(), **common):
    """At 500 Hz and 0.5 µV a bit. A marker is the text after `Mk1=`."""
    common = {"DataFile": f"{path.stem}.eeg", "MarkerFile": f"{path.stem}.vmrk", **common}
    common |= {"DataFormat": "BINARY", "DataOrientation": "MULTIPLEXED", "SamplingInterval": 2000}
    lines = ["Brain Vision Data Exchange Header File Version 1.0", "[Common Infos]"]
    lines += [f"{key}={value}" for key, value in common.items()]
    lines += [f"NumberOfChannels={values.shape[1]}", "[Binary Infos]", "BinaryFormat=INT_16"]
    lines += ["[Channel Infos]", *(f"Ch{n + 1}=E{n},,0.5,uV" for n in range(values.shape[1]))]
    path.write_text("\n".join(lines) + "\n")
    values.astype("<i2").tofile(path.with_suffix(".eeg"))
    marks = "".join(f"Mk{number}={text}\n" for number, text in enumerate(markers, 1))
    title = "Brain Vision Data Exchange Marker File, Version 1.0\n[Marker Infos]\n"
    path.with_suffix(".vmrk").write_text(title + marks)
    return path


def write_gdf(path, values):
    """Version 1.25, with records of one second at 100 Hz and 1 µV a bit."""
    count, records = values.shape[1], values.reshape(-1, 100, values.shape[1])
    head = b"GDF 1.25" + b"X X".ljust(160) + b"2021030405060700"
    head += struct.pack("<4q20sq3I", 256 * (count + 1), 0, 0, 0, b"", len(records), 1, 1, count)
    head += b"".join(f"E{number}".encode().ljust(16) for number in range(count))
    head += b" " * 80 * count + b"uV".ljust(8) * count
    for form, value in (("d", -1000), ("d", 1000), ("q", -1000), ("q", 1000)):
        head += struct.pack(f"<{count}{form}", *[value] * count)
    head += b" " * 80 * count + struct.pack(f"<{2 * count}I", *[100] * count, *[3] * count)
    samples = records.transpose(0, 2, 1).astype("<i2").tobytes()
    path.write_bytes(head + b"\0" * 32 * count + samples + struct.pack("<B3sI", 1, b"", 0))
    return path
