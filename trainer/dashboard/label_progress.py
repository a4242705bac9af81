"""Labels made on the page: healthy check-ups, and whether an alert's label is in a model yet."""

from typing import Literal

import msgspec

from firmware_protocol.messages import DeclareHealthy
from firmware_protocol.parts import NORMAL
from trainer.rigs.client import RigClient
from trainer.store.labels import StoredLabel
from trainer.store.ranges import subtract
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
