"""Turns samples into verdicts, alerts and check-up results.

This package does no I/O and reads no clock: the caller passes the time in.
"""

from edge.pipeline.core import Pipeline
from edge.pipeline.model import Model
from edge.pipeline.own_baseline import OwnBaseline
from edge.pipeline.policy import SENSITIVITY_RANGE
from edge.pipeline.status import (
    MISSING_CHANNELS,
    NO_BASELINE,
    NO_MODEL,
    UNSCORED,
    UNWATCHED_STATES,
    WAITING,
    WRONG_RATE,
    Status,
)
from edge.pipeline.stream_monitor import Event
from firmware_protocol.messages import Alert, Checkup, Verdict

__all__ = [
    "MISSING_CHANNELS",
    "NO_BASELINE",
    "NO_MODEL",
    "SENSITIVITY_RANGE",
    "UNSCORED",
    "UNWATCHED_STATES",
    "WAITING",
    "WRONG_RATE",
    "Alert",
    "Checkup",
    "Event",
    "Model",
    "OwnBaseline",
    "Pipeline",
    "Status",
    "Verdict",
]
