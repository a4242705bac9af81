"""Simulated check-ups and prints, as stretches or put straight into a rig's store."""

from functools import cache

from msgspec.structs import replace

from edge.pipeline import Model, Pipeline
from firmware_protocol.channels import CHANNELS, UNITS, to_units
from firmware_protocol.messages import Alert, Range
from simulator import Day, Printer, Simulation
from simulator.toolpaths import toolpath
from tests.support.workspace import a_state, batch
from trainer import monitor
from trainer.demo.simulated_rig import CHECKUP


def _simulation(gcode, state, day, printer, severity, **options):
    machine = Printer.draw(printer) if isinstance(printer, int) else printer
    faults = {} if state == "normal" else {state: severity}
    return Simulation(machine, Day.draw(day), gcode, faults=faults, **options)


def checkup_counts(state, day, printer=1, severity=1.0):
    simulation = _simulation(CHECKUP, state, day, printer, severity)
    return simulation.read(round(100 * simulation.remaining_s) + 200)


def print_counts(state, day, printer=1, severity=1.0, gcode=None, seconds=90):
    """Each day has a print of its own, unless `gcode` is given."""
    gcode = gcode or toolpath(Printer.draw(1), day, seconds)
    return _simulation(gcode, state, day, printer, severity, loop=True).read(100 * seconds)


def stretch(state, day, label="", counts=checkup_counts, flags=None, **how):
    """A stretch with its true label, unless `label` gives another."""
    samples = to_units(counts(state, day, **how))
    return monitor.Stretch(f"day-{day}", 0, samples, state if label == "" else label, **flags or {})


def built(stretches, **options):
    units = [UNITS[name] for name in CHANNELS]
    return monitor.build_model(stretches, channels=CHANNELS, units=units, rate_hz=100, **options)


@cache
def healthy():
    return stretch("normal", 0), stretch("normal", 1)


def alerted(file, state, day=99, counts=checkup_counts, **how):
    """The states of the alerts that a model raises on a new recording."""
    pipeline, samples = Pipeline(Model(file)), to_units(counts(state, day, **how))
    events = pipeline.feed("test", 0, samples, CHANNELS, 100, 1e6) + pipeline.finish()
    return sorted({event.state for event in events if isinstance(event, Alert)})


def collect_checkup(rig, state, day, label=True, **how):
    return collect(rig, checkup_counts(state, day, **how), day, state if label is True else label)


def collect(rig, counts, day, label=None):
    whole = Range(f"day-{day}", 0, len(counts))
    rig.samples.add_batch(batch(whole.recording, 0, counts))
    if label:
        rig.labels.add(label, [whole], "test")
    return whole


def accepted(rig):
    """Act as if the rig had accepted the model that is being pushed."""
    push = replace(rig.models.pushes()[0], status="accepted")
    rig.models.update_push(push)
    rig.journal.set_state(a_state(model=push.version))
    return push.version
