"""Reads the sensor's raw bytes: serial captures, SD-card files, and .bin and .wplay files."""

import struct
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import IO

import numpy as np

from firmware_protocol.channels import UNITS, to_units
from firmware_protocol.decoder import Counters, Decoder, Run, Stream
from firmware_protocol.errors import RigwatchError
from trainer.recordings import timing
from trainer.recordings.contents import FileContents, Recording, counted
from trainer.recordings.disk_array import DiskArray, DiskView

_READ_BYTES = 1 << 20
_WPLAY_MARK = b"$\r\n$"
_WPLAY_RECORD = struct.Struct("<4sQBI")
"""The mark, Unix milliseconds, a flag, and the size of the bytes that follow."""

_NO_SAMPLES = {
    Stream.BLE: (
        "this capture has the 20-byte frames of WitMotion's BLE models, which lack checksums and "
        "the magnetic field; export it as CSV from the vendor's program, or use a BWT901"
    ),
    Stream.NOISE: (
        "this is not a table in UTF-8, a .mat file or a WitMotion capture; "
        "if it is a capture, record it again at the sensor's baud rate (115200 on a BWT901)"
    ),
    Stream.NO_SAMPLES: (
        "this capture has packets but no whole cycle of measurements; "
        "turn on the sensor's acceleration, angular velocity, angle and magnetic output"
    ),
}


def has_packets(head: bytes) -> bool:
    decoder = Decoder()
    decoder.feed(head)
    counters = decoder.counters
    return head.startswith(_WPLAY_MARK) or counters.samples > 0 or counters.stream is Stream.BLE


def looks_binary(head: bytes) -> bool:
    controls = len(head) - len(head.translate(None, bytes([*range(9), *range(14, 27)])))
    return controls * 50 > len(head)


class _Samples:
    """Collects the runs that have one set of channels."""

    def __init__(self, channels: tuple[str, ...]) -> None:
        self.channels = channels
        self.samples = DiskArray(np.float32, len(channels))
        self.clock_s = DiskArray(np.float64)
        self.timed = 0
        self.gaps: list[int] = []

    def add(self, run: Run) -> None:
        if run.after_gap and len(self.samples):
            self.gaps.append(len(self.samples))
        self.samples.append(to_units(run.counts, self.channels))
        clock_s = np.full(len(run.counts), np.nan) if run.clock_s is None else run.clock_s
        self.clock_s.append(clock_s)
        self.timed += int(np.count_nonzero(np.isfinite(clock_s)))


def read_capture(file: IO[bytes]) -> FileContents:
    decoder = Decoder()
    found: dict[tuple[str, ...], _Samples] = {}
    for data in chain(_sensor_bytes(file), [None]):
        for run in decoder.finish() if data is None else decoder.feed(data):
            if run.channels not in found:
                found[run.channels] = _Samples(run.channels)
            found[run.channels].add(run)
    if not found:
        raise RigwatchError(_NO_SAMPLES.get(decoder.counters.stream, _NO_SAMPLES[Stream.NOISE]))
    notes = _losses(decoder.counters)
    most = max(found.values(), key=lambda each: len(each.samples))
    if others := decoder.counters.samples - len(most.samples):
        notes.append(f"dropped {counted(others, 'sample')} whose channels differ from the rest")

    period_s, gaps = None, np.array(most.gaps, np.intp)
    if most.timed >= 0.9 * len(most.samples):
        period_s, gaps = timing.analyse_long(most.clock_s, gaps, timing.unwrap)
    rate_hz = timing.to_rate(period_s) if period_s else None
    units = [UNITS[name] for name in most.channels]
    recordings = tuple(
        Recording.of(DiskView(most.samples, start, stop), most.channels, units, rate_hz)
        for start, stop in pairwise([0, *gaps.tolist(), len(most.samples)])
    )
    return FileContents("witmotion-capture", recordings, tuple(notes))


def _sensor_bytes(file: IO[bytes]) -> Iterator[bytes]:
    """The file's bytes, without the framing if it is a .wplay recording."""
    start = file.read(len(_WPLAY_MARK))
    reads = chain([start], iter(lambda: file.read(_READ_BYTES), b""))
    return _wplay_payloads(reads) if start == _WPLAY_MARK else reads


def _wplay_payloads(reads: Iterator[bytes]) -> Iterator[bytes]:
    data, owed = b"", 0  # `owed` counts the bytes of the current payload that are still to come.
    for more in reads:
        data, at, payloads = data + more, 0, bytearray()
        while True:
            payloads += (payload := data[at : at + owed])
            at, owed = at + len(payload), owed - len(payload)
            mark = data.find(_WPLAY_MARK, at)
            if not 0 <= mark <= len(data) - _WPLAY_RECORD.size:
                break
            at, owed = mark + _WPLAY_RECORD.size, _WPLAY_RECORD.unpack_from(data, mark)[-1]
        data = data[max(at, len(data) - _WPLAY_RECORD.size) :]
        yield bytes(payloads)


def _losses(counters: Counters) -> list[str]:
    notes = []
    if counters.skipped_bytes:
        notes.append(f"skipped {counted(counters.skipped_bytes, 'byte')} outside any packet")
    if counters.dropped_cycles:
        notes.append(f"dropped {counted(counters.dropped_cycles, 'cycle')} that lacked a packet")
    return notes
