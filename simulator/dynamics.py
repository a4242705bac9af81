"""The equations of motion. `rig` is the state record that `mechanics` builds and explains."""

import math

from firmware_protocol.arrays import Float64Array
from simulator.compiled import (
    GRAVITY,
    Record,
    Rows,
    Vector,
    add,
    clip,
    compiled,
    cross,
    dot,
    row,
    scale,
    store,
    store_row,
    vector,
)
from simulator.population import CLAMP_GIVE_M
from simulator.tolerances import MOTOR_POINTS
from simulator.toolhead import ONSET_S

MOUNT_STEPS = 4


@compiled
def run(rig: Record, commands: Rows, loads: Rows, motion: Rows) -> None:
    per_tick = 1 / rig.tick_s
    for tick in range(len(commands)):
        position = vector(commands[tick]["position"])
        path_velocity = scale(add(position, vector(rig.commanded), -1.0), per_tick)
        store(rig.commanded, position)
        force, moment = vector(loads[tick]["force"]), vector(loads[tick]["moment"])
        for tower in range(3):
            _update_geometry(rig, tower, position)
            slip, friction = row(rig.joint_slip, tower), rig.joint_friction[tower]
            force = add(force, slip, 2 * friction / rig.rod_length)
            moment = add(moment, cross(row(rig.direction, tower), slip), friction)

        table = vector(loads[tick]["table"])
        # Motion is measured relative to the table, whose own acceleration then acts like gravity.
        gravity = add((0.0, 0.0, -GRAVITY), table, -1.0)
        velocity, spin = vector(rig.velocity), vector(rig.spin)
        for _ in range(int(rig.steps)):
            _step(rig, path_velocity, force, moment, gravity)
        acceleration = scale(add(vector(rig.velocity), velocity, -1.0), per_tick)
        angular = scale(add(vector(rig.spin), spin, -1.0), per_tick)

        sensed = add(add(acceleration, table), cross(angular, vector(rig.sensor_arm)))
        tilt = add(vector(rig.tilt), _rocking(vector(rig.sway)), rig.frame_rocking)
        # Use the mean over the tick, as for the acceleration, so that the two are in phase.
        spin = scale(add(spin, vector(rig.spin)), 0.5)
        spin = add(spin, _rocking(vector(rig.sway_velocity)), rig.frame_rocking)
        if rig.mount_omega[0]:
            sensed = _through_mount(rig, sensed)
            spin = add(spin, _rocking(vector(rig.mount_velocity)), rig.mount_rocking)
        store(motion[tick]["specific_force"], add(sensed, (-tilt[1], tilt[0], 1.0), GRAVITY))
        store(motion[tick]["spin"], spin)
        store(motion[tick]["tilt"], tilt)


@compiled
def _update_geometry(rig: Record, tower: int, position: Vector) -> None:
    """Update what changes slowly: a tower's nominal geometry, its errors there, and its faults."""
    x, y = rig.towers[tower, 0] - position[0], rig.towers[tower, 1] - position[1]
    rise = math.sqrt(rig.rod_length**2 - x * x - y * y)
    direction = scale((x, y, rise), 1 / rig.rod_length)
    height = position[2] + rise
    climb = (height - rig.commanded_height[tower]) / rig.tick_s
    rig.commanded_height[tower], rig.commanded_climb[tower] = height, climb

    # Friction in the ball joints is elastic over a small angle, and then they slide.
    swing = add(direction, row(rig.direction, tower), -1.0)
    slip = add(row(rig.joint_slip, tower), swing, rig.per_joint_presliding)
    store_row(rig.joint_slip, tower, scale(slip, 1 / math.sqrt(max(dot(slip, slip), 1.0))))
    store_row(rig.direction, tower, direction)

    # One span runs straight to the motor, and the other round the idler.
    direct = abs(height - rig.motor_height) + CLAMP_GIVE_M
    lower = direct if rig.motor_height < 0 else rig.belt_length - direct
    rig.per_lower_span[tower], rig.per_upper_span[tower] = 1 / lower, 1 / (rig.belt_length - lower)
    cycles = height * rig.motor_cycles_per_m
    ripple = _look_up(rig.motor_ripple, tower, (cycles - int(cycles)) * MOTOR_POINTS)
    rig.motor_error[tower] = ripple / (1 + (climb * rig.per_fade_speed) ** 4)
    rig.tooth_error[tower] = _look_up(rig.tooth_ripple, tower, height * rig.rail_points_per_m)
    rocking = _look_up(rig.rail_waviness, tower, height * rig.rail_points_per_m)

    onset_step = rig.tick_s * (1 / ONSET_S)
    rig.strain[tower] += (rig.wanted_strain[tower] - rig.strain[tower]) * onset_step
    rig.friction[tower] += (rig.wanted_friction[tower] - rig.friction[tower]) * onset_step
    for rod in range(2 * tower, 2 * tower + 2):
        rig.play[rod] += (rig.wanted_play[rod] - rig.play[rod]) * onset_step
        rig.weight[rod] += (rig.wanted_weight[rod] + 1e-15 - rig.weight[rod]) * onset_step
        if rig.preloaded[rod]:
            climbed = rig.preloaded[rod] + rig.preload_ramp * rig.play[rod] / 2
            rig.preloaded_share[rod] = rig.preloaded[rod] / climbed
        store_row(rig.lever, rod, cross(row(rig.arms, rod), direction))
        misplaced = add(row(rig.joint_error, rod), (0.0, 0.0, -rocking if rod % 2 else rocking))
        rig.rod_error[rod] = dot(direction, misplaced) - rig.length_error[rod]


@compiled
def _step(
    rig: Record, path_velocity: Vector, force: Vector, moment: Vector, gravity: Vector
) -> None:
    """Semi-implicit Euler: forces change the velocities, and the new velocities the positions."""
    dt = rig.dt
    shift, tilt = vector(rig.shift), vector(rig.tilt)
    in_frame = add(shift, vector(rig.sway), -1.0)
    for tower in range(3):
        direction = row(rig.direction, tower)
        apart = direction[2] * rig.carriage[tower] - dot(direction, in_frame)
        pull = 0.0
        for rod in range(2 * tower, 2 * tower + 2):
            lever = row(rig.lever, rod)
            stretch = apart - dot(lever, tilt) + rig.rod_error[rod]
            tension = _rod_tension(rig, rod, stretch, (stretch - rig.stretch[rod]) * rig.per_dt)
            tension += rig.weight[rod] * direction[2]
            rig.stretch[rod] = stretch
            moment = add(moment, lever, tension)
            pull += tension
        force = add(force, direction, pull)
        _drive(rig, tower, pull * direction[2], gravity[2])

    _sway(rig, force, gravity)
    sideways = rig.per_platform_kg
    if rig.hotend_play:
        rattling = _hotend_force(rig, gravity)
        force, moment = add(force, rattling), add(moment, cross(vector(rig.hotend_arm), rattling))
        sideways = rig.per_holder_kg
    acceleration = (force[0] * sideways, force[1] * sideways, force[2] * rig.per_platform_kg)
    velocity = add(vector(rig.velocity), add(acceleration, gravity), dt)
    store(rig.velocity, velocity)
    store(rig.shift, add(shift, add(velocity, path_velocity, -1.0), dt))
    for axis in range(3):
        rig.spin[axis] += moment[axis] * rig.per_inertia[axis] * dt
        rig.tilt[axis] += rig.spin[axis] * dt


@compiled
def _rod_tension(rig: Record, rod: int, stretch: float, rate: float) -> float:
    """The tension in a rod. Until its joints' play is taken up, it is at most the preload."""
    loaded, play = stretch + rig.rod_damping_s * rate, rig.play[rod]
    size, preloaded = abs(loaded), rig.preloaded[rod]
    size = min(size * rig.preloaded_share[rod], preloaded) + _bearing_stretch(
        size - preloaded - play / 2, rig.seating_share * play
    )
    return float(rig.rod_stiffness[rod] * math.copysign(size, loaded) + rig.grease * rate)


@compiled
def _drive(rig: Record, tower: int, rod_pull: float, gravity: float) -> None:
    """Step a tower's rotor, on its magnetic spring, and its carriage, between two belt spans."""
    dt, climb, speed = rig.dt, rig.commanded_climb[tower], rig.carriage_speed[tower]
    lead = rig.carriage[tower] - rig.rotor[tower] - rig.tooth_error[tower]
    lead += rig.belt_damping_s * (speed - rig.rotor_speed[tower])
    strain, toe = rig.strain[tower], rig.belt_toe[tower]
    lift = rig.belt_modulus[tower] * (
        _bearing_stretch(strain - lead * rig.per_upper_span[tower], toe)
        - _bearing_stretch(strain + lead * rig.per_lower_span[tower], toe)
    )
    # Dahl's friction: a lossy spring over a short travel, and constant beyond it.
    grip, travel = rig.rail_grip[tower], clip(speed * dt * rig.per_rail_presliding, -1.0, 1.0)
    rig.rail_grip[tower] = grip + travel - abs(travel) * grip
    friction = rig.rail_grip[tower] * rig.friction[tower] + rig.rail_damping * speed
    speed += ((lift - rod_pull - friction) * rig.per_carriage_kg + gravity) * dt
    rig.carriage_speed[tower] = speed
    rig.carriage[tower] += (speed - climb) * dt

    torque = rig.motor_stiffness * (rig.motor_error[tower] - rig.rotor[tower])
    torque += rig.motor_damping * (climb - rig.rotor_speed[tower])
    rig.rotor_speed[tower] += (torque - lift) * dt * rig.per_motor_kg
    rig.rotor[tower] += (rig.rotor_speed[tower] - climb) * dt


@compiled
def _bearing_stretch(stretch: float, toe: float) -> float:
    """The part of a stretch that bears load: none below zero, and a soft toe region above it."""
    stretch = max(stretch, 0.0)
    return stretch * stretch / (stretch + toe)


@compiled
def _sway(rig: Record, force: Vector, gravity: Vector) -> None:
    """The frame recoils from the force on the platform."""
    for axis in range(2):
        omega = rig.frame_omega[axis]
        spring = omega * rig.sway[axis] + 2 * rig.frame_damping_ratio * rig.sway_velocity[axis]
        swaying = gravity[axis] - force[axis] * rig.per_frame_kg - omega * spring
        rig.sway_velocity[axis] += swaying * rig.dt
        rig.sway[axis] += (rig.sway_velocity[axis] + 1e-15) * rig.dt


@compiled
def _hotend_force(rig: Record, gravity: Vector) -> Vector:
    """The force from a loose hotend, which is held weakly until it hits the side of its holder."""
    holder = add(vector(rig.velocity), cross(vector(rig.spin), vector(rig.hotend_arm)))
    slip = (rig.hotend_velocity[0] - holder[0], rig.hotend_velocity[1] - holder[1], 0.0)
    gap = add(vector(rig.hotend_gap), slip, rig.dt)
    store(rig.hotend_gap, gap)
    touching = max(1 - rig.hotend_play / (2 * math.sqrt(dot(gap, gap)) + 1e-12), 0.0)
    omega = rig.hotend_omega
    push = add(scale(gap, omega**2 * (0.02 + touching)), slip, omega * (0.04 + 0.2 * touching))
    swing = add((gravity[0], gravity[1], 0.0), push, -1.0)
    store(rig.hotend_velocity, add(vector(rig.hotend_velocity), swing, rig.dt))
    return scale(push, rig.hotend_kg)


@compiled
def _through_mount(rig: Record, acceleration: Vector) -> Vector:
    """The sensor is a small mass on a spring. Returns its mean acceleration over the tick."""
    dt, before = rig.tick_s / MOUNT_STEPS, vector(rig.mount_velocity)
    for _ in range(MOUNT_STEPS):
        for axis in range(3):
            omega, speed = rig.mount_omega[axis], rig.mount_velocity[axis]
            spring = omega * rig.mount_shift[axis] + 2 * rig.mount_damping_ratio * speed
            rig.mount_velocity[axis] -= (acceleration[axis] + omega * spring) * dt
            rig.mount_shift[axis] += (rig.mount_velocity[axis] + 1e-15) * dt
    return add(acceleration, add(vector(rig.mount_velocity), before, -1.0), 1 / rig.tick_s)


@compiled
def _rocking(sway: Vector) -> Vector:
    return -sway[1], sway[0], 0.0


@compiled
def _look_up(tables: Float64Array, tower: int, place: float) -> float:
    index = int(place)
    below, above = tables[tower, index], tables[tower, index + 1]
    return float(below + (place - index) * (above - below))
