"""The outlines and fills that slicers draw. A path is an array of points x + iy, in millimetres."""

import math

import numpy as np
from numpy.typing import NDArray

from simulator.population import log_uniform

Path = NDArray[np.complex128]

INFILLS = ("rectilinear", "grid", "gyroid", "honeycomb", "concentric")
_MAX_POINTS = 6000


def outline(rng: np.random.Generator, radius: float, chord: float) -> Path:
    """A closed box, polygon, gear, circle or wavy shape. It is star-shaped about the origin."""
    kind = rng.choice(["box", "polygon", "gear", "circle", "wavy"], p=[0.3, 0.1, 0.15, 0.2, 0.25])
    turn = rng.uniform(0, math.tau)
    if kind == "box":
        corner = rng.uniform(0.15, math.pi / 4)
        angles, radii = np.array([-corner, corner, math.pi - corner, math.pi + corner]), np.ones(4)
        turn = rng.choice([0, math.pi / 2, turn])
    elif kind == "gear":
        teeth = int(np.clip(math.tau * radius / rng.uniform(2.5, 12), 6, 120))
        angles = np.arange(4 * teeth) * math.tau / (4 * teeth)
        radii = 1 - np.tile([0, 0, 1, 1], teeth) * min(0.3, 3 / teeth)
    else:
        sides = rng.integers(3, 9) if kind == "polygon" else max(12, int(math.tau * radius / chord))
        angles, radii = np.arange(sides) * math.tau / sides, np.ones(sides)
        if kind == "wavy":
            for lobes in (rng.integers(2, 6), rng.integers(5, 30)):
                radii -= rng.uniform(0, 0.5) / lobes * (1 + np.sin(lobes * angles + turn))
    points = radius * radii * np.exp(1j * (angles + turn))
    return np.append(points, points[0])


def concentric(shape: Path, spacing: float, loops: int) -> Path:
    shares = 1 - spacing * np.arange(1, loops + 1) / np.abs(shape).mean()
    return np.outer(shares[shares > 0.05], shape).ravel()


def zigzag(rng: np.random.Generator, shape: Path) -> Path:
    """The fill of a narrow gap. Its short strokes can excite any frequency."""
    edge = shape[rng.integers(len(shape))]
    width = min(log_uniform(rng, 0.3, 8), 0.5 * abs(edge))
    along = np.arange(0, min(1.2 * abs(edge), rng.uniform(8, 60)), rng.uniform(0.15, 0.45))
    points = 0.7 * abs(edge) - along + 0.5j * width * (-1) ** np.arange(len(along))
    return np.asarray(points * edge / abs(edge))


def infill(kind: str, shape: Path, spacing: float, heading: float, chord: float) -> list[Path]:
    if kind == "concentric":
        return [concentric(shape, spacing, min(200, _MAX_POINTS // len(shape) + 1))]
    if kind == "grid":
        return [
            _rows("rectilinear", shape, 2 * spacing, heading + a, chord) for a in (0, math.pi / 2)
        ]
    return [_rows(kind, shape, spacing, heading, chord)]


def _rows(kind: str, shape: Path, spacing: float, heading: float, chord: float) -> Path:
    """Fill the shape with back-and-forth lines that are straight, wavy or stepped."""
    turn = np.exp(1j * heading)
    shape = 0.95 * shape / turn
    levels = np.arange(shape.imag.min() + spacing / 2, shape.imag.max(), spacing)[:, None]
    first, last = shape[:-1], shape[1:]
    crossed = (first.imag <= levels) != (last.imag <= levels)
    with np.errstate(divide="ignore", invalid="ignore"):
        at = first.real + (levels - first.imag) * (last - first).real / (last - first).imag
    ends = np.column_stack(
        [np.where(crossed, at, np.inf).min(1), np.where(crossed, at, -np.inf).max(1)]
    )
    if kind == "rectilinear" or not len(ends):
        ends[1::2] = ends[1::2, ::-1]
        return np.asarray((ends + 1j * levels).ravel() * turn)
    step = min(chord, spacing / 3) if kind == "gyroid" else 0.6 * spacing
    along = np.arange(shape.real.min(), shape.real.max(), step, dtype=np.float64)
    wave: NDArray[np.floating]
    if kind == "gyroid":
        wave = 0.35 * spacing * np.sin(math.pi * along / spacing)
    else:
        wave = 0.4 * spacing * (-1) ** (np.arange(len(along)) // 2)
    points = along + 1j * (levels + wave * (-1) ** np.arange(len(levels))[:, None])
    inside = (ends[:, :1] <= along) & (along <= ends[:, 1:]) & (abs(points) < abs(shape).max())
    points[1::2], inside[1::2] = points[1::2, ::-1], inside[1::2, ::-1]
    return np.asarray(points[inside] * turn)
