"""The loads and fields of a healthy toolhead: its heaters, fans, Bowden tube and nozzle drag."""

import math
from collections.abc import Mapping

import numpy as np

from simulator.compiled import (
    Record,
    Rows,
    Vector,
    add,
    clip,
    compiled,
    cross,
    record,
    row,
    scale,
    store,
    vector,
)
from simulator.day import Day
from simulator.gcode import BED_C_PER_S, HOTEND_C_PER_S
from simulator.printer import Printer

LOAD = np.dtype(
    [
        ("force", np.float64, 3),
        ("moment", np.float64, 3),
        ("table", np.float64, 3),
        ("hotend_on", np.float64),
        ("bed_on", np.float64),
        ("fan_magnet", np.float64),
        ("warming_c", np.float64),
    ]
)
"""One tick's force and moment on the platform about its centre of mass, the table's acceleration,
and the magnetic fields and heat that reach the sensor."""

TUBE_PUSH_LAG_S, FULL_PUSH_MM_S = 0.08, 5.0
NOZZLE_ROUGHNESS = 0.7
FAN_LAG_S, FAN_WANDER_S, HOTEND_FAN_FROM_C = 0.7, 2.0, 50.0
CHIPPED_FAN_N, PLOUGHING_N = (0.2, 0.8), (0.6, 2.5)
"""The ranges of what the faults `fan` and `drag` add at severity 1."""
ONSET_S = 0.3
"""A fault comes on with this time constant. A step would cause a knock that a detector could
learn."""
HOTEND_LOSS_PER_S, BED_LOSS_PER_S, CONTROL_BAND_C, HEATER_PWM_HZ = 0.007, 0.005, 3.0, 10.0
SENSOR_WARMING_S = 300.0


class Toolhead:
    def __init__(self, printer: Printer, day: Day, tick_s: float, rng: np.random.Generator) -> None:
        build = printer.rng(b"toolhead")
        facing = build.uniform(0, math.tau, 2)
        outward = np.column_stack([np.cos(facing), np.sin(facing), np.zeros(2)])
        centre = np.array(printer.mass_centre)
        self._rng = rng
        self._fault_forces = np.array([build.uniform(*CHIPPED_FAN_N), build.uniform(*PLOUGHING_N)])
        home = np.array(printer.home_mm) / 1000
        self._state = record(
            tick_s=tick_s,
            room_c=day.temperature_c,
            nozzle_arm=(0, 0, -printer.nozzle_depth) - centre,
            nozzle_drag=printer.nozzle_drag,
            bumps_per_m=1 / build.uniform(0.0008, 0.005),
            wanted_faults=np.zeros(2),
            faults=np.zeros(2),
            tube_arm=(0, 0, max(centre[2], 0) + build.uniform(0.015, 0.05)) - centre,
            tube_sway=printer.cable_sway,
            tube_push=printer.cable_push,
            tube_moment_per_m=printer.cable_moment_per_m,
            tube_rest=(*build.normal(0, 0.04, 2), home[2] / 2),
            # A taller printer has a longer, softer tube.
            tube_stiffness=printer.cable_stiffness * min(1, 0.3 / home[2]),
            tube_lift=printer.cable_lift,
            tube_moment=np.add(printer.cable_moment, day.cable_moment_shift),
            tube_push_direction=build.normal((0, 0, -0.8), 0.3),
            # Each fan stands on its edge beside the hotend and blows inwards.
            fan_arm=build.uniform(0.015, 0.04) * outward + (0, 0, build.uniform(-0.025, 0.02)),
            fan_across=np.cross(outward, (0, 0, 1)),
            fan_full_hz=np.multiply(printer.fan_hz, day.fan_speed_factor),
            fan_imbalance=printer.fan_imbalance,
            fan_wander_size=printer.fan_wander,
            fan_speed=np.zeros(2),
            fan_wander=np.zeros(2),
            fan_angle=rng.uniform(0, math.tau, 2),
            position=home,
            sway=home,
            sway_velocity=np.zeros(3),
            push=0.0,
            bump=0.0,
            hotend_c=day.temperature_c,
            bed_c=day.temperature_c,
            warming_c=0.0,
            pwm_phase=rng.uniform(),
        )

    def set_faults(self, faults: Mapping[str, float], at_once: bool = False) -> None:
        forces = self._fault_forces * (faults.get("fan", 0.0), faults.get("drag", 0.0))
        self._state["wanted_faults"] = forces
        if at_once:
            self._state["faults"] = forces

    def advance(self, commands: Rows) -> Rows:
        loads = np.zeros(len(commands), LOAD)
        _run(self._state, self._rng, commands, loads)
        return loads


@compiled
def _run(head: Record, rng: np.random.Generator, commands: Rows, loads: Rows) -> None:
    for tick in range(len(commands)):
        command, load = commands[tick], loads[tick]
        position = vector(command["position"])
        velocity = scale(add(position, vector(head.position), -1.0), 1 / head.tick_s)
        store(head.position, position)
        for fault in range(2):
            gap = head.wanted_faults[fault] + 1e-15 - head.faults[fault]
            head.faults[fault] += gap * head.tick_s * (1 / ONSET_S)
        hot = command["hotend_c"] > 0 or head.hotend_c > HOTEND_FAN_FROM_C
        _heat(head, command, load)
        _drag_tube(head, command, velocity, load)
        speed = math.sqrt(velocity[0] ** 2 + velocity[1] ** 2)
        if command["filament_mm_s"] > 0 and speed > 1e-4:
            _drag_nozzle(head, velocity, speed, rng.standard_normal(), load)
        for fan in range(2):
            duty = command["fan"] if fan else 1.0 * hot
            if duty > 0 or head.fan_speed[fan] > 0.01:
                _spin(head, fan, duty, rng.standard_normal(), load)


@compiled
def _apply(load: Record, force: Vector, arm: Vector) -> None:
    store(load.force, add(vector(load.force), force))
    store(load.moment, add(vector(load.moment), cross(arm, force)))


@compiled
def _heat(head: Record, command: Record, load: Record) -> None:
    dt = head.tick_s
    hotend_duty = clip((command.hotend_c - head.hotend_c) / CONTROL_BAND_C, 0.0, 1.0)
    bed_duty = clip((command.bed_c - head.bed_c) / CONTROL_BAND_C, 0.0, 1.0)
    hotend_rise, bed_rise = head.hotend_c - head.room_c, head.bed_c - head.room_c
    # Full power is above the mean heating rate, to make up for the heat lost while warming up.
    loss = HOTEND_LOSS_PER_S * (1 + 0.4 * head.fan_speed[1])
    head.hotend_c += dt * (1.3 * HOTEND_C_PER_S * hotend_duty - loss * hotend_rise)
    head.bed_c += dt * (1.2 * BED_C_PER_S * bed_duty - BED_LOSS_PER_S * bed_rise)
    warm_c = 0.03 * hotend_rise + 0.15 * bed_rise
    head.warming_c += (warm_c - head.warming_c) * dt * (1 / SENSOR_WARMING_S)
    head.pwm_phase += dt * HEATER_PWM_HZ
    if head.pwm_phase >= 1:
        head.pwm_phase -= 1
    load.hotend_on = head.pwm_phase < hotend_duty
    load.bed_on = 1 - head.pwm_phase <= bed_duty
    load.warming_c = head.warming_c


@compiled
def _drag_tube(head: Record, command: Record, velocity: Vector, load: Record) -> None:
    """The Bowden tube and the cables: a bent spring that sways, and twitches on retraction."""
    dt, position = head.tick_s, vector(command.position)
    mass, hertz, damping_ratio = vector(head.tube_sway)
    omega = math.tau * hertz
    pull = scale(add(position, vector(head.sway), -1.0), omega**2)
    slip = add(velocity, vector(head.sway_velocity), -1.0)
    pull = add(pull, slip, 2 * damping_ratio * omega)
    store(head.sway_velocity, add(vector(head.sway_velocity), pull, dt))
    store(head.sway, add(vector(head.sway), vector(head.sway_velocity), dt))
    wanted = clip(command.filament_mm_s * (1 / FULL_PUSH_MM_S), -1.0, 1.0)
    # The offset keeps a long decay out of the subnormal floats, which are slow.
    head.push += (wanted + 1e-12 - head.push) * dt * (1 / TUBE_PUSH_LAG_S)

    bend = add(vector(head.tube_rest), position, -1.0)
    force = add((0.0, 0.0, head.tube_lift), bend, head.tube_stiffness)
    force = add(force, pull, -mass)
    force = add(force, vector(head.tube_push_direction), head.tube_push * head.push)
    store(
        load.moment, add(vector(head.tube_moment), (-bend[1], bend[0], 0.0), head.tube_moment_per_m)
    )
    _apply(load, force, vector(head.tube_arm))


@compiled
def _drag_nozzle(head: Record, velocity: Vector, speed: float, noise: float, load: Record) -> None:
    """The nozzle smears plastic over an uneven layer."""
    passed = min(speed * head.tick_s * head.bumps_per_m, 1.0)
    head.bump += math.sqrt(2 * passed) * noise - passed * head.bump
    drag = (head.nozzle_drag + head.faults[1]) * max(1 + NOZZLE_ROUGHNESS * head.bump, 0.0)
    force = (-drag * velocity[0] / speed, -drag * velocity[1] / speed, drag)
    _apply(load, force, vector(head.nozzle_arm))


@compiled
def _spin(head: Record, fan: int, duty: float, noise: float, load: Record) -> None:
    """An unbalanced rotor. A fan's speed goes roughly as the root of its duty."""
    dt = head.tick_s
    head.fan_speed[fan] += (math.sqrt(duty) - head.fan_speed[fan]) * dt * (1 / FAN_LAG_S)
    decay = dt * (1 / FAN_WANDER_S)
    head.fan_wander[fan] += math.sqrt(2 * decay) * noise - decay * head.fan_wander[fan]
    speed = head.fan_speed[fan] * (1 + head.fan_wander_size * head.fan_wander[fan])
    angle = head.fan_angle[fan] + math.tau * head.fan_full_hz[fan] * speed * dt
    head.fan_angle[fan] = angle - math.tau if angle > math.pi else angle
    sine, cosine = math.sin(angle), math.cos(angle)
    outward = add((0.0, 0.0, sine), row(head.fan_across, fan), cosine)
    imbalance = head.fan_imbalance[fan] + (0.0 if fan else head.faults[0])
    _apply(load, scale(outward, imbalance * speed**2), row(head.fan_arm, fan))
    # The rotor's magnet has four poles.
    load.fan_magnet += 2 * sine * cosine
