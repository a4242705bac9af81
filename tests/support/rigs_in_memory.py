"""Pipelines that run the factory model on a simulated printer, with no torch."""

import functools

import numpy as np

from edge.pipeline import Alert, Checkup, Model, Pipeline
from firmware_protocol.channels import CHANNELS
from tests.support.watching import EPOCH, ZIGZAG, checkup, feed, only, simulate

BRISK = f"M204 S4000\n{ZIGZAG}".replace("F4200", "F7200")
"""Infill that is fast enough to load every rod in both directions."""

factory = functools.cache(Model.factory)


@functools.cache
def baseline_of(printer=1):
    pipeline = Pipeline(factory())
    for day in (900, 901):
        feed(pipeline, checkup(day=day, printer=printer), f"healthy-{day}")
        pipeline.finish()
        pipeline.declare_healthy(EPOCH)
    return pipeline.own_baseline


def watching(printer=1, **options):
    return Pipeline(factory(), own_baseline=baseline_of(printer), **options)


@functools.cache
def _printing(state, seconds, severity):
    return simulate(BRISK, state, seconds=seconds, severity=severity)


def printing(state="normal", seconds=60, severity=1.0):
    return _printing(state, seconds, severity).copy()


def run_checkup(pipeline, samples, recording="checkup", rate_hz=100):
    """Returns the check-up's one result, and the alerts that changed."""
    events = feed(pipeline, samples, recording, rate_hz=rate_hz) + pipeline.finish()
    (result,) = only(Checkup, events)
    return result, only(Alert, events)


def feed_with_gaps(pipeline, samples, lost):
    """Feed samples as the daemon does when `lost` are missing: each gap starts a recording."""
    events = []
    for first, stop in zip([0, *np.add(lost, 1)], [*lost, len(samples)], strict=True):
        now = EPOCH + stop / 100
        events += pipeline.feed(f"after-{first}", 0, samples[first:stop], CHANNELS, 100, now)
    return events


def changes(alerts):
    return [(alert.state, alert.status) for alert in alerts]
