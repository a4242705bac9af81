"""What the owner teaches from the page: what can be learnt from, and how far a label has got."""

from collections import Counter
from typing import Literal

import msgspec

from edge.pipeline.status import DETECTOR_RATES_HZ
from firmware_protocol.messages import DeclareHealthy
from firmware_protocol.parts import NORMAL
from trainer.datasets.sampler import rates_agree
from trainer.rigs.client import RigClient
from trainer.store.labels import StoredLabel
from trainer.store.ranges import length, subtract
from trainer.store.samples import StoredRecording
from trainer.store.workspace import Rig

_ALERT_ORIGIN = "alert "


class AlertLabel(msgspec.Struct, frozen=True):
    label: StoredLabel
    next_step: Literal["train", "push"] | None
    """None once the rig runs a model that was trained after the label was made."""


def declare_healthy(rig_client: RigClient, rig: Rig, insist: bool) -> None:
    """Add the latest check-up to the rig's baseline, and label it so that training has it too."""
    checkup = rig_client.require_state(rig).checkup
    rig_client.ask(rig, DeclareHealthy(insist))
    if checkup and subtract(checkup.parts, rig.labels.by_state().get(NORMAL, [])):
        rig.labels.add(NORMAL, checkup.parts, "baseline")


def alert_labels(rig: Rig) -> dict[str, AlertLabel]:
    """The latest label of each alert that has one, by the alert's id."""
    labels = [each for each in rig.labels.standing() if each.origin.startswith(_ALERT_ORIGIN)]
    if not labels:
        return {}
    running_at = _made_at(rig, rig.journal.reported_model())
    newest_at = _made_at(rig, rig.models.newest_version())
    return {
        label.origin.removeprefix(_ALERT_ORIGIN): AlertLabel(
            label, None if running_at > label.at else "push" if newest_at > label.at else "train"
        )
        for label in labels
    }


def _made_at(rig: Rig, version: str | None) -> float:
    return rig.models.get(version).at if version and rig.models.has(version) else 0.0


def rate_problem(rig: Rig, recording: StoredRecording) -> str | None:
    """Why training could not use a label on this recording, if its rate is the obstacle."""
    rate_hz, state = recording.rate_hz, rig.journal.last_contact().state
    is_fast = (rate_hz or 0) >= DETECTOR_RATES_HZ[0]
    is_current = bool(state and state.sensor == "ok" and rates_agree(rate_hz, state.rate_hz))
    rates = {each.id: each.rate_hz for each in rig.samples.recordings()}
    labelled: Counter[float | None] = Counter()
    for ranges in rig.labels.by_state().values():
        for part in ranges:
            if part.recording in rates:
                labelled[rates[part.recording]] += length([part])
    if labelled:
        ((usual_hz, _),) = labelled.most_common(1)
        # An owner who has moved the sensor to another good rate must be able to start again.
        if rates_agree(rate_hz, usual_hz) or (is_current and is_fast):
            return None
        need = f"this rig's labels are at {_hertz(usual_hz)}, and a model learns from one rate"
    elif recording.file or is_fast or is_current:
        return None
    else:
        need = "the printer is watched at 100 Hz or more"
    return f"this recording is at {_hertz(rate_hz)}, but {need}; choose another recording"


def _hertz(rate_hz: float | None) -> str:
    return f"{rate_hz:g} Hz" if rate_hz else "an unknown rate"
