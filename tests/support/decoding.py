"""Properties that the decoder must have on any input, shared by its tests and its fuzzer."""

from types import SimpleNamespace

import numpy as np

from firmware_protocol.decoder import Decoder
from firmware_protocol.packets import PACKET_BYTES, encode_packet


class PacketByPacket(Decoder):
    """The decoder without its shortcut for steady streams."""

    def _take_steady(self, data, at):
        return at


def decode(stream, size=10**9, kind=Decoder):
    """Decode in reads of `size` bytes, and join the runs that have no gap between them."""
    decoder = kind()
    pieces = []
    for at in range(0, len(stream), size):
        pieces += decoder.feed(stream[at : at + size])
        assert len(decoder._pending) < 16 * PACKET_BYTES
    runs = []
    for piece in pieces + decoder.finish():
        if piece.after_gap:
            runs.append(SimpleNamespace(channels=piece.channels, counts=[], clock_s=[]))
        assert piece.channels == runs[-1].channels
        clock_s = [np.nan] * len(piece.counts) if piece.clock_s is None else piece.clock_s.tolist()
        runs[-1].counts += piece.counts.tolist()
        runs[-1].clock_s += clock_s
    return SimpleNamespace(runs=runs, counters=decoder.counters, replies=list(decoder.replies))


def check_any_split(stream, size):
    whole = decode(stream)
    # Compare as text, so that one NaN equals another.
    assert repr(decode(stream, size)) == repr(whole)
    assert repr(decode(stream, kind=PacketByPacket)) == repr(whole)
    counters = whole.counters
    assert counters.packets * PACKET_BYTES + counters.skipped_bytes == len(stream)
    assert counters.samples == sum(len(run.counts) for run in whole.runs)
    assert counters.gaps == max(len(whole.runs) - 1, 0)


def packets_from_script(script):
    """Turn arbitrary bytes into a mostly valid stream, which random bytes would never be."""
    stream = bytearray()
    kinds = [0x51, 0x52, 0x53, 0x54]
    for step in script:
        action, value = step % 8, step // 8
        if action < 3:
            for _ in range(value % 12):
                for kind in kinds:
                    stream += encode_packet(kind, [len(stream), 0x5155, step, kind])
        elif action == 3:
            kinds = sorted(set(kinds) ^ {0x50 + value % 8})
        elif action == 4:
            stream += encode_packet(0x50 + value % 16, [step] * 4)
        elif action == 5:
            del stream[len(stream) - value :]
        elif action == 6:
            del stream[len(stream) - value % 8 * PACKET_BYTES :]
        elif len(stream) > value:
            stream[-1 - value] ^= 4
    return bytes(stream)
