"""Real slicers' G-code for the simulator: generated shapes, sliced for a given printer.

Each pair of printer and seed has its own shapes and its own profile. The results are cached.
"""

import gzip
import hashlib
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import shapes, slicers
from benchmarks.slicers import SLICERS, Profile, slice_model
from firmware_protocol.errors import RigwatchError
from simulator import Printer
from simulator.gcode import Modes
from simulator.planner import plan

KINDS = tuple(shapes.KINDS)
_LEAST_LAYERS = 12
"""Enough for a floor, some infill and a roof."""


def sliced_print(seed, printer=None, slicer="prusa", kind="parts"):
    """A whole print, from the cold start and the purge line. A vase is nearly the full height.

    With no printer, it fits every printer of the kossel family.
    """
    job = _SlicingJob(printer or _smallest_kossel(), seed, slicer, kind)
    if kind == "vase":
        return job.slice(job.rng.uniform(0.6, 0.9) * job.printer.height_mm)
    # Footprint times height stays bounded, so that slicing takes seconds.
    return job.slice(min(job.rng.uniform(8, 60), 30_000 / job.footprint))


def describe(printer, seed):
    """The slicer and the kind of print that `stretch` uses unless told otherwise."""
    rng = printer.rng(b"kind of print", seed)
    return SLICERS[seed % len(SLICERS)], str(rng.choice(KINDS, p=list(shapes.KINDS.values())))


def stretch(printer, seed, seconds, slicer=None, kind=None, start=None):
    """G-code for at least `seconds` from the middle of a print, with no wait for heating.

    Only as many layers are sliced as it takes, and they are lifted to any height. `start` chooses
    the stretch, from 0 (the second layer) to 1 (the end); by default the seed does.
    """
    usual = describe(printer, seed)
    job = _SlicingJob(printer, seed, slicer or usual[0], kind or usual[1])
    drawn_start, lift = job.rng.random(), job.rng.random() ** (1 if job.profile.vase else 2.5)
    tallest = 0.9 * printer.height_mm
    layers = max(_LEAST_LAYERS, 4 + 1.5 * seconds / job.layer_s)
    height = min(layers * job.profile.layer_mm, tallest)
    while True:
        moves, segments, _ = plan(job.slice(height), Modes.at_start(printer))
        laying = (moves["filament_mm_s"] > 0) & (segments["length"] > 0)
        floor = 0.45 + 2 * job.profile.layer_mm * job.profile.vase
        body = np.flatnonzero(laying & (moves["end"][:, 2] > floor))
        times = np.cumsum(segments["duration_s"])
        spare = times[body[-1]] - times[body[0]] - seconds
        if spare > 0:
            break
        if height == tallest:
            raise RigwatchError(f"print {seed} lasts only {spare + seconds:.0f} s; ask for less")
        height = min(1.3 * height * seconds / (spare + seconds), tallest)
    from_s = times[body[0]] + spare * (drawn_start if start is None else start)
    first = np.searchsorted(times, from_s, side="right") - 1
    chosen = moves[first : np.searchsorted(times, from_s + seconds) + 1].copy()
    chosen["end"][:, 2] += lift * (tallest - height)
    return _as_gcode(chosen, printer)


class _SlicingJob:
    def __init__(self, printer, seed, slicer, kind):
        if slicer not in SLICERS or kind not in KINDS:
            raise RigwatchError(f"use a slicer of {SLICERS} and a kind of {KINDS}")
        self.printer, self._seed, self._slicer = printer, seed, slicer
        self.rng = printer.rng(b"print", seed)
        self.profile = Profile.draw(self.rng, printer, kind == "vase")
        self._places, self._size = shapes.layout(self.rng, kind, printer.bed_radius_mm)
        self.footprint = len(self._places) * self._size**2

    @property
    def layer_s(self):
        """A guess at the time that a layer takes."""
        walls = 5 * self._size * len(self._places) * self.profile.walls
        infill = 0.04 * self.footprint * self.profile.infill_percent
        return max((walls + infill) / self.profile.speed, 0.7 * self.profile.least_layer_s)

    def slice(self, height):
        rng = self.printer.rng(b"shapes", self._seed)
        model = shapes.model(rng, self._places, self._size, height, self.profile.vase)
        recipe = repr((self._slicer, self.profile)).encode() + Path(slicers.__file__).read_bytes()
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rigwatch/prints"
        path = cache / f"{hashlib.sha256(model + recipe).hexdigest()[:20]}.gcode.gz"
        if not path.exists():
            cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache) as folder:
                gcode = slice_model(self._slicer, model, self.profile, Path(folder))
                packed = Path(folder) / path.name
                packed.write_bytes(gzip.compress(gcode.encode(), 1))
                packed.replace(path)
        return gzip.decompress(path.read_bytes()).decode()


def _smallest_kossel():
    return replace(Printer.draw(0), bed_radius_mm=110.0, height_mm=300.0)


def _as_gcode(moves, printer):
    """Goes to the end of the first move, makes the others, and restores the printer's limits."""
    limits = "SET_VELOCITY_LIMIT ACCEL={:g} SQUARE_CORNER_VELOCITY={:g}"
    x, y, z = moves["end"][0]
    lines = [f"G21\nG90\nM83\nM104 S{moves['hotend_c'][0]:g}\nM140 S{moves['bed_c'][0]:g}"]
    lines += [f"G1 Z{z:.4f} F{60 * printer.max_velocity_mm_s:g}\nG1 X{x:.4f} Y{y:.4f}"]
    lengths = np.linalg.norm(np.diff(moves["end"], axis=0), axis=1)
    fields = ("end", "speed", "filament_per_mm", "filament_mm_s", "dwell_s")
    fields += ("acceleration", "corner_speed", "fan")
    settings = None
    for length, (x, y, z), speed, per_mm, feeding, dwell_s, *wanted in zip(
        lengths.tolist(), *(moves[name][1:].tolist() for name in fields), strict=True
    ):
        if wanted != settings:
            lines.append(f"{limits.format(*wanted[:2])}\nM106 S{255 * wanted[2]:g}")
            settings = wanted
        if length:
            lines.append(f"G1 X{x:.4f} Y{y:.4f} Z{z:.4f} E{per_mm * length:.6f} F{60 * speed:g}")
        elif feeding:
            lines.append(f"G1 E{feeding * dwell_s:.6f} F{60 * abs(feeding):g}")
        else:
            lines.append(f"G4 S{dwell_s:.6f}")
    lines.append(limits.format(printer.acceleration_mm_s2, printer.corner_speed_mm_s))
    return "\n".join(lines) + "\n"
