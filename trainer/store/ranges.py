"""Set arithmetic on ranges of samples."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import pairwise

from firmware_protocol.messages import Range


def length(ranges: Iterable[Range]) -> int:
    return sum(part.stop - part.start for part in ranges)


def union(ranges: Iterable[Range]) -> list[Range]:
    """The same samples as sorted ranges that neither overlap nor touch."""
    merged: list[Range] = []
    for part in sorted(part for part in ranges if part.stop > part.start):
        if merged and merged[-1].recording == part.recording and part.start <= merged[-1].stop:
            merged[-1] = Range(part.recording, merged[-1].start, max(merged[-1].stop, part.stop))
        else:
            merged.append(part)
    return merged


def intersect(ranges: Iterable[Range], others: Iterable[Range]) -> list[Range]:
    """The parts of `ranges` that lie in `others`, in the order given."""
    cover = union(others)
    return [piece for part in ranges for piece in _covered(part, cover)]


def subtract(ranges: Iterable[Range], others: Iterable[Range]) -> list[Range]:
    """The parts of `ranges` that lie outside `others`, in the order given."""
    cover = union(others)
    left = []
    for part in ranges:
        start = part.start
        for piece in _covered(part, cover):
            left.append(Range(part.recording, start, piece.start))
            start = piece.stop
        left.append(Range(part.recording, start, part.stop))
    return [part for part in left if part.stop > part.start]


def by_recording(ranges: Iterable[Range]) -> dict[str, list[Range]]:
    grouped: dict[str, list[Range]] = {}
    for part in ranges:
        grouped.setdefault(part.recording, []).append(part)
    return grouped


def pieces(ranges: Iterable[Range], size: int) -> Iterator[Range]:
    """The same samples in ranges of at most `size`."""
    for part in ranges:
        for start in range(part.start, part.stop, size):
            yield Range(part.recording, start, min(start + size, part.stop))


def middle(part: Range, size: int) -> Range:
    """The central `size` samples of the range, or all of it if it is shorter."""
    start = max(part.start, (part.start + part.stop - size) // 2)
    return Range(part.recording, start, min(start + size, part.stop))


def uppermost(layers: Sequence[Iterable[Range]]) -> Iterator[tuple[int, Range]]:
    """Yield the visible parts of each layer, with its index. Later layers cover earlier ones."""
    opening: dict[tuple[str, int], list[tuple[int, int]]] = {}
    for layer, ranges in enumerate(layers):
        for part in ranges:
            opening.setdefault((part.recording, part.start), []).append((-layer, part.stop))
            opening.setdefault((part.recording, part.stop), [])
    begun: list[tuple[int, int]] = []
    for (recording, start), (_, stop) in pairwise(sorted(opening)):
        for entry in opening[recording, start]:
            heappush(begun, entry)
        while begun and begun[0][1] <= start:
            heappop(begun)
        if begun:
            yield -begun[0][0], Range(recording, start, stop)


def _covered(part: Range, cover: list[Range]) -> Iterable[Range]:
    first = bisect_left(cover, (part.recording, part.start), key=lambda r: (r.recording, r.stop))
    for position in range(first, len(cover)):
        other = cover[position]
        if other.recording != part.recording or other.start >= part.stop:
            break
        start, stop = max(part.start, other.start), min(part.stop, other.stop)
        if stop > start:
            yield Range(part.recording, start, stop)
