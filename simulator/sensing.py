"""The BWT901's measurements: from the platform's motion to twelve channels of counts."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from firmware_protocol.arrays import Float64Array
from firmware_protocol.channels import CHANNELS, SCALES, Counts
from firmware_protocol.parts import TOWER_ANGLES_DEG
from simulator.compiled import (
    GRAVITY,
    TICKS_PER_S,
    Record,
    Rows,
    Vector,
    add,
    clip,
    compiled,
    cross,
    dot,
    record,
    row,
    scale,
    store,
    transform,
    vector,
)
from simulator.day import Day
from simulator.printer import Printer

COUNTS_PER_M_S2 = 1 / (GRAVITY * SCALES["ax"])
COUNTS_PER_RAD_S = math.degrees(1) / SCALES["wx"]
COUNTS_PER_RAD = math.degrees(1) / SCALES["roll"]
COUNTS_PER_UT = 1 / 0.058

NOISE_COUNTS = (1.5, 1.5, 2.7, 1.1, 1.1, 1.1)
"""Accelerometer and gyro, measured on a resting sensor, and taken to be at NOISE_BANDWIDTH_HZ."""
NOISE_BANDWIDTH_HZ = 20.0
MAGNETIC_NOISE_COUNTS = (2.2, 2.4, 3.2)
STILL_AFTER_S, ZEROING_S = 1.0, 2.0
TILT_LAG_S, HEADING_LAG_S, FUSION_TICKS = 0.8, 2.0, 5
EARTH_FIELD_UT, DIP_DEG = 48.0, 60.0
BED_FIELD_FALLS_M = 0.06
DRIFT_TURNS_S = 4 * 3600.0


def to_sensor_axes(printer: Printer, day: Day) -> Float64Array:
    """The matrix that turns a vector from the printer's axes into the sensor's."""
    mount_deg = np.add(printer.sensor_mount_deg, day.mount_shift_deg)
    return np.asarray(Rotation.from_euler("xyz", mount_deg, degrees=True).as_matrix().T)


class Sensing:
    def __init__(self, printer: Printer, day: Day, tick_s: float, rng: np.random.Generator) -> None:
        build = printer.rng(b"sensor")
        to_sensor = to_sensor_axes(printer, day)
        dip, heading = math.radians(DIP_DEG), math.radians(day.heading_deg)
        north = math.cos(dip) * np.array([math.cos(heading), -math.sin(heading)])
        towers = np.radians(list(TOWER_ANGLES_DEG.values()))

        def with_errors(error: float) -> np.ndarray:
            """A matrix into the sensor's axes, with gain and cross-axis errors."""
            return np.asarray((np.eye(3) + build.normal(0, error, (3, 3))) @ to_sensor)

        self._rng, self._printer = rng, printer
        apart = printer.delta_radius + printer.platform_radius
        self._state = record(
            tick_s=tick_s,
            accelerometer=COUNTS_PER_M_S2 * with_errors(0.01),
            gyro=COUNTS_PER_RAD_S * with_errors(0.01),
            magnetometer=COUNTS_PER_UT * with_errors(0.03),
            gyro_per_m_s2=build.normal(0, 0.05 / SCALES["wx"] / GRAVITY, (3, 3)),
            bias=np.append(build.normal(0, (30, 30, 50)), np.zeros(3)),
            bias_per_c=build.normal(0, (1.0, 1.0, 2.0, 0.3, 0.3, 0.3)),
            magnetic_offset=COUNTS_PER_UT * (build.normal(0, 4, 3) + day.magnetic_offset_ut),
            magnetic_per_c=build.normal(0, 2.0, 3),
            earth_field=EARTH_FIELD_UT * np.append(north, -math.sin(dip)),
            motor_places=np.column_stack(
                [apart * np.cos(towers), apart * np.sin(towers), [printer.motor_height] * 3]
            ),
            motor_dipoles=build.normal(0, 0.004, (3, 3)),
            field_gradient=build.normal(0, 15, (3, 3)),
            hotend_field=build.normal(0, 1.0, 3),
            bed_field=build.normal(0, 4.0, 3),
            fan_field=build.normal(0, 0.3, 3),
            room_offset_c=day.temperature_c - 23,
            drift_c_per_s=day.temperature_drift_c_per_h / 3600,
            filter=np.zeros((6, 3)),
            noise=np.zeros(6),
            still_below=0.0,
            memory=np.zeros((2, 6)),
            filtered=np.zeros(6),
            zero=np.zeros(3),
            still_s=STILL_AFTER_S,
            up=np.zeros(3),
            field=np.zeros(3),
            yaw=0.0,
            time_s=0.0,
        )

    def set_bandwidth(self, hertz: float) -> None:
        """A second-order Butterworth filter at the internal rate, with the noise ahead of it."""
        printer = self._printer
        warped = np.tan(math.pi * hertz * np.repeat(printer.bandwidth_factors, 3) / TICKS_PER_S)
        norm = 1 + math.sqrt(2) * warped + warped**2
        feedback = (2 * (warped**2 - 1) / norm, (1 - math.sqrt(2) * warped + warped**2) / norm)
        self._state["filter"] = np.column_stack([warped**2 / norm, *feedback])
        passed = 1.11 * NOISE_BANDWIDTH_HZ / (TICKS_PER_S / 2)
        noise = np.repeat(printer.noise_factors, 3) * NOISE_COUNTS
        self._state["noise"] = noise / math.sqrt(passed)
        gyro_noise = noise[3] * math.sqrt(hertz * printer.bandwidth_factors[1] / NOISE_BANDWIDTH_HZ)
        self._state["still_below"] = printer.auto_zero_deviations * gyro_noise

    def power_up(self, commands: Rows, loads: Rows, motion: Rows) -> None:
        """Settles the filters on a resting printer, then starts the fusion from what they read."""
        discarded = np.empty((2, len(CHANNELS)), np.int16)
        _run(self._state, self._rng, commands, loads, motion, discarded, True)

    def advance(self, commands: Rows, loads: Rows, motion: Rows, samples: int) -> Counts:
        counts = np.empty((samples, len(CHANNELS)), np.int16)
        _run(self._state, self._rng, commands, loads, motion, counts, False)
        return counts


@compiled
def _run(
    sensor: Record,
    rng: np.random.Generator,
    commands: Rows,
    loads: Rows,
    motion: Rows,
    counts: Counts,
    initialise: bool,
) -> None:
    ticks = len(motion) // len(counts)
    period_s, fusions = ticks * sensor.tick_s, math.ceil(ticks / FUSION_TICKS)
    for sample in range(len(counts)):
        last = (sample + 1) * ticks - 1
        summed_acceleration = summed_spin = (0.0, 0.0, 0.0)
        for tick in range(sample * ticks, last + 1):
            sensed = vector(motion[tick]["specific_force"])
            acceleration = transform(sensor.accelerometer, sensed)
            spin = transform(sensor.gyro, vector(motion[tick]["spin"]))
            spin = add(spin, transform(sensor.gyro_per_m_s2, add(sensed, (0.0, 0.0, -GRAVITY))))
            for channel, value in enumerate(acceleration + spin):
                # Uniform noise of unit variance is cheaper, and is normal once filtered.
                noise = (rng.random() - 0.5) * math.sqrt(12)
                _low_pass(sensor, channel, value + sensor.noise[channel] * noise)
            if (last - tick) % FUSION_TICKS == 0:
                summed_acceleration = add(summed_acceleration, vector(sensor.filtered))
                summed_spin = add(summed_spin, vector(sensor.filtered[3:]))

        sensor.time_s += period_s
        drift_c = sensor.drift_c_per_s * DRIFT_TURNS_S * math.sin(sensor.time_s / DRIFT_TURNS_S)
        temperature_rise_c = sensor.room_offset_c + drift_c + loads[last]["warming_c"]
        acceleration, spin = (
            _biased(sensor, 0, temperature_rise_c),
            _biased(sensor, 3, temperature_rise_c),
        )
        if initialise:
            sensor.still_s = STILL_AFTER_S
            store(sensor.zero, scale(vector(sensor.bias_per_c[3:]), temperature_rise_c))
        spin = _auto_zero(sensor, spin, period_s)

        field = _field(sensor, vector(commands[last]["position"]), loads[last])
        field = add(field, cross(vector(motion[last]["tilt"]), field), -1.0)
        field = add(transform(sensor.magnetometer, field), vector(sensor.magnetic_offset))
        field = add(field, vector(sensor.magnetic_per_c), temperature_rise_c)
        x, y, z = MAGNETIC_NOISE_COUNTS
        field = add(field, (rng.normal(0, x), rng.normal(0, y), rng.normal(0, z)))

        # The fusion runs faster than the output, so it sees the period's mean, not its last value.
        mean_acceleration = add(acceleration, vector(sensor.filtered), -1.0)
        mean_acceleration = add(mean_acceleration, summed_acceleration, 1 / fusions)
        mean_spin = add(add(spin, vector(sensor.filtered[3:]), -1.0), summed_spin, 1 / fusions)
        angles = _fuse(sensor, mean_acceleration, mean_spin, field, period_s, initialise)
        for channel, value in enumerate(acceleration + spin + angles + field):
            counts[sample, channel] = round(clip(value, -32768.0, 32767.0))


@compiled
def _low_pass(sensor: Record, channel: int, value: float) -> None:
    gained = sensor.filter[channel, 0] * value
    result = gained + sensor.memory[0, channel]
    sensor.memory[0, channel] = (
        2 * gained - sensor.filter[channel, 1] * result + sensor.memory[1, channel]
    )
    sensor.memory[1, channel] = gained - sensor.filter[channel, 2] * result
    sensor.filtered[channel] = result


@compiled
def _biased(sensor: Record, first: int, temperature_rise_c: float) -> Vector:
    reading = add(vector(sensor.filtered[first:]), vector(sensor.bias[first:]))
    return add(reading, vector(sensor.bias_per_c[first:]), temperature_rise_c)


@compiled
def _auto_zero(sensor: Record, spin: Vector, period_s: float) -> Vector:
    """After a second with little rotation the firmware reports none, and learns it as bias."""
    spin = add(spin, vector(sensor.zero), -1.0)
    if max(abs(spin[0]), abs(spin[1]), abs(spin[2])) >= sensor.still_below:
        sensor.still_s = 0.0
        return spin
    sensor.still_s += period_s
    if sensor.still_s < STILL_AFTER_S:
        return spin
    store(sensor.zero, add(vector(sensor.zero), spin, period_s / (period_s + ZEROING_S)))
    return 0.0, 0.0, 0.0


@compiled
def _field(sensor: Record, position: Vector, load: Record) -> Vector:
    """In microtesla: the Earth, the frame's steel, the motors' magnets, heaters and fans."""
    field = add(vector(sensor.earth_field), transform(sensor.field_gradient, position))
    for motor in range(3):
        away, dipole = (
            add(position, row(sensor.motor_places, motor), -1.0),
            row(sensor.motor_dipoles, motor),
        )
        squared = dot(away, away)
        shape = add(scale(away, 3 * dot(dipole, away) / squared), dipole, -1.0)
        field = add(field, shape, 1 / (squared * math.sqrt(squared)))
    field = add(field, vector(sensor.hotend_field), load.hotend_on)
    field = add(field, vector(sensor.fan_field), load.fan_magnet)
    near_bed = math.exp(-position[2] / BED_FIELD_FALLS_M)
    return add(field, vector(sensor.bed_field), load.bed_on * near_bed)


@compiled
def _fuse(
    sensor: Record,
    acceleration: Vector,
    spin: Vector,
    field: Vector,
    period_s: float,
    initialise: bool,
) -> Vector:
    """A complementary filter: the gyro rotates the estimates; gravity and north correct them."""
    moving = sensor.still_s < STILL_AFTER_S
    turn = scale(spin, moving * period_s / COUNTS_PER_RAD_S)
    up = add(vector(sensor.up), cross(turn, vector(sensor.up)), -1.0)
    north = add(vector(sensor.field), cross(turn, vector(sensor.field)), -1.0)
    up = add(up, add(acceleration, up, -1.0), period_s / (period_s + TILT_LAG_S))
    north = add(north, add(field, north, -1.0), period_s / (period_s + HEADING_LAG_S))
    if initialise:
        up, north = acceleration, field
    store(sensor.up, up)
    store(sensor.field, north)
    # A real sensor's yaw stands still for as long as its gyro reads zero.
    if initialise or moving:
        west = cross(up, north)
        sensor.yaw = math.atan2(west[0] * math.sqrt(dot(up, up)), cross(west, up)[0])
    roll = math.atan2(up[1], up[2])
    pitch = math.atan2(-up[0], math.sqrt(up[1] ** 2 + up[2] ** 2))
    return scale((roll, pitch, sensor.yaw), COUNTS_PER_RAD)
