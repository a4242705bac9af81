"""Vibration that reaches the printer through its table: knocks, and another printer's moves."""

import math

import numpy as np

from simulator.compiled import Record, Rows, Vector, add, compiled, record, scale, store, vector
from simulator.day import Day

KNOCK_M_S2 = (1.0, 20.0)
KNOCK_S = (0.005, 0.03)
STROKE_S = (0.01, 0.15)


class Tabletop:
    def __init__(self, day: Day, tick_s: float, rng: np.random.Generator) -> None:
        self._rng = rng
        self._state = record(
            tick_s=tick_s,
            knock_chance=day.knocks_per_minute / 60 * tick_s,
            knock=np.zeros(3),
            knock_s=1.0,
            knock_left_s=0.0,
            neighbour=day.neighbour_m_s2,
            omega=math.tau * rng.uniform(8, 35),
            stroke=np.zeros(3),
            stroke_left_s=0.0,
            shift=np.zeros(3),
            velocity=np.zeros(3),
        )

    def knock(self, peak_m_s2: float) -> None:
        _knock(self._state, self._rng, peak_m_s2)

    def shake(self, loads: Rows) -> None:
        """Fills in the table's acceleration."""
        state = self._state
        if state["knock_chance"] or state["neighbour"] or state["knock_left_s"] > 0:
            _run(state, self._rng, loads)


@compiled
def _run(table: Record, rng: np.random.Generator, loads: Rows) -> None:
    for tick in range(len(loads)):
        shaking = _neighbour(table, rng) if table.neighbour else (0.0, 0.0, 0.0)
        if table.knock_chance and rng.random() < table.knock_chance:
            _knock(table, rng, KNOCK_M_S2[0] * (KNOCK_M_S2[1] / KNOCK_M_S2[0]) ** rng.random())
        if table.knock_left_s > 0:
            pulse = math.sin(math.pi * table.knock_left_s / table.knock_s)
            shaking = add(shaking, vector(table.knock), pulse)
            table.knock_left_s -= table.tick_s
        store(loads[tick]["table"], shaking)


@compiled
def _knock(table: Record, rng: np.random.Generator, peak_m_s2: float) -> None:
    heading, rise = rng.uniform(0, math.tau), rng.uniform(-1.0, 1.0)
    flat = math.cos(rise)
    direction = (flat * math.cos(heading), flat * math.sin(heading), math.sin(rise))
    store(table.knock, scale(direction, peak_m_s2))
    table.knock_s = table.knock_left_s = rng.uniform(KNOCK_S[0], KNOCK_S[1])


@compiled
def _neighbour(table: Record, rng: np.random.Generator) -> Vector:
    """The neighbouring printer applies steps of force, which excite the table's own mode."""
    table.stroke_left_s -= table.tick_s
    if table.stroke_left_s <= 0:
        table.stroke_left_s = rng.uniform(STROKE_S[0], STROKE_S[1])
        push = (rng.normal(0, 0.55), rng.normal(0, 0.55), rng.normal(0, 0.15))
        store(table.stroke, scale(push, table.neighbour))
    shaking = add(vector(table.stroke), vector(table.shift), -(table.omega**2))
    shaking = add(shaking, vector(table.velocity), -0.2 * table.omega)
    store(table.velocity, add(vector(table.velocity), shaking, table.tick_s))
    store(table.shift, add(vector(table.shift), vector(table.velocity), table.tick_s))
    return shaking
