"""Check-ups of a simulated printer, and the baseline that a Pi would make of them. No torch."""

import functools

import msgspec

from edge.daemon.service import BASELINE_FILE
from edge.pipeline import Model, Pipeline
from firmware_protocol.channels import CHANNELS, to_units
from firmware_protocol.checkup import checkup_gcode
from simulator import CHECKUP_GEOMETRY, Day, Printer, Simulation

CHECKUP = checkup_gcode(CHECKUP_GEOMETRY)
ORDINARY = Printer.draw(3)
"""A printer on which faults show plainly."""


def checkup_samples(printer, day, faults=None, rate_hz=100):
    run = Simulation(printer, Day.draw(day), CHECKUP, faults=faults, rate_hz=rate_hz)
    return to_units(run.read(round(rate_hz * (run.remaining_s + 2))))


@functools.cache
def own_baseline(printer, rate_hz=100):
    pipeline = Pipeline(Model.factory())
    for day in (900, 901):
        samples = checkup_samples(printer, day, rate_hz=rate_hz)
        pipeline.feed(str(day), 0, samples, CHANNELS, rate_hz, 100.0 * day)
        pipeline.declare_healthy(100.0 * day, insist=True)
    return pipeline.own_baseline


def give_baseline(state_folder, printer, rate_hz=100):
    state_folder.mkdir(parents=True, exist_ok=True)
    (state_folder / BASELINE_FILE).write_bytes(msgspec.json.encode(own_baseline(printer, rate_hz)))
