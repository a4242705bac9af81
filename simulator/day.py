"""The conditions that differ from one recording to the next. None of them is a fault."""

from dataclasses import dataclass

import numpy as np

from simulator.population import Values, log_uniform, values

KNOCK_CHANCE = NEIGHBOUR_CHANCE = 0.35


@dataclass(frozen=True)
class Day:
    seed: int
    """The seed of all the noise, so give each recording a day of its own."""
    heading_deg: float
    """Which way the printer faces on its table."""
    mount_shift_deg: Values
    """Roll, pitch and yaw added to the sensor's mounting."""
    magnetic_offset_ut: Values
    temperature_c: float
    temperature_drift_c_per_h: float
    belt_tension_factor: Values
    friction_factor: float
    frame_hz_factor: float
    fan_speed_factor: Values
    cable_moment_shift: Values
    start_delay_s: float
    """Rest before the first move, so that the motion has no fixed phase against the windows."""
    play_factor: Values
    """A factor on each healthy rod's play, which grease and temperature change."""
    clock_shift: float
    """Added to the sensor's clock error."""
    knocks_per_minute: float = 0.0
    neighbour_m_s2: float = 0.0
    """How hard another printer shakes the table, as a root mean square."""

    @classmethod
    def draw(cls, seed: int, disturbed: bool = False) -> "Day":
        """With `disturbed`, the same seed's day may also have knocks or a neighbouring printer."""
        rng = np.random.default_rng([1, seed])
        return cls(
            seed=seed,
            heading_deg=rng.uniform(-180, 180),
            mount_shift_deg=values(rng.normal(0, (0.5, 0.5, 1.0))),
            magnetic_offset_ut=values(rng.normal(0, 3, 3)),
            temperature_c=rng.uniform(16, 30),
            temperature_drift_c_per_h=rng.normal(0, 1),
            belt_tension_factor=values(rng.uniform(0.92, 1.08) * rng.uniform(0.98, 1.02, 3)),
            friction_factor=rng.uniform(0.8, 1.2),
            frame_hz_factor=rng.uniform(0.95, 1.05),
            fan_speed_factor=values(rng.uniform(0.97, 1.03, 2)),
            cable_moment_shift=values(rng.normal(0, (0.002, 0.002, 0.0005))),
            start_delay_s=rng.uniform(0, 1),
            play_factor=values(rng.uniform(0.88, 1.12) * rng.uniform(0.93, 1.07, 6)),
            clock_shift=rng.normal(0, 0.0005),
            knocks_per_minute=log_uniform(rng, 0.5, 4) * (rng.random() < KNOCK_CHANCE * disturbed),
            neighbour_m_s2=log_uniform(rng, 0.01, 0.15)
            * (rng.random() < NEIGHBOUR_CHANCE * disturbed),
        )
