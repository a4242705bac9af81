"""Simulated samples and trained models for the pipeline's and the monitor's tests, made once."""

import functools

from edge.pipeline import Model, Pipeline
from firmware_protocol.channels import CHANNELS, UNITS, to_units
from firmware_protocol.checkup import checkup_gcode
from firmware_protocol.messages import Alert
from simulator import CHECKUP_GEOMETRY, Day, Printer, Simulation
from trainer import monitor
from trainer.monitor import Stretch

CHECKUP = checkup_gcode(CHECKUP_GEOMETRY)
EPOCH = 1e6
EACH_PART = ("normal", "SB-1", "SB-2", "SB-3", "JB-1", "JB-2", "JB-3", "JB-4", "JB-5", "JB-6")

ZIGZAG = "M106 S255\nG1 X-30 Y-20 Z5 F6000\nG1 F4200\n" + "".join(
    f"G1 X{x} Y{y}\n"
    for step in range(0, 40, 2)
    for x, y in ((-30, step - 20), (25, step - 20), (step - 20, 25), (step - 19, -20))
)
"""Something like infill, with the fan on."""


def loose(state, severity=1.0):
    return {} if state == "normal" else {state: severity}


def simulate(gcode, state="normal", *, day=0, printer=1, severity=1.0, seconds=None, rate_hz=100):
    """Simulate the G-code once, or in a loop for `seconds`."""
    machine = Printer.draw(printer) if isinstance(printer, int) else printer
    simulation = Simulation(
        machine,
        Day.draw(day),
        gcode,
        faults=loose(state, severity),
        loop=seconds is not None,
        rate_hz=rate_hz,
    )
    return to_units(simulation.read(round((seconds or simulation.remaining_s) * rate_hz)))


def checkup(state="normal", **how):
    return simulate(CHECKUP, state, **how)


def build(stretches, rate_hz=100, **options):
    units = [UNITS[name] for name in CHANNELS]
    return monitor.build_model(
        stretches, channels=CHANNELS, units=units, rate_hz=rate_hz, **options
    )


@functools.cache
def built_from(*states):
    """A model built from one check-up of each state, each on a day of its own."""
    return build([Stretch(s, 0, checkup(s, day=500 + n), s) for n, s in enumerate(states)])


@functools.cache
def model_of(*states):
    return Model(built_from(*states).onnx)


def feed(watcher, samples, recording="run", start=0, rate_hz=100):
    """Feed a pipeline, or a new one with this model. An event's time is EPOCH plus its second."""
    pipeline = watcher if isinstance(watcher, Pipeline) else Pipeline(watcher)
    now = EPOCH + (start + len(samples)) / rate_hz
    return pipeline.feed(recording, start, samples, CHANNELS, rate_hz, now)


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def alerts(watcher, samples, **how):
    return only(Alert, feed(watcher, samples, **how))
