"""MQTT topic names: `<prefix>/<rig>/<leaf>`."""

import re
from dataclasses import dataclass
from enum import StrEnum

from firmware_protocol.errors import RigwatchError

DEFAULT_PREFIX = "rigwatch"
EVERY_RIG = "+"

_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}"


class Leaf(StrEnum):
    # From the rig.
    AVAILABILITY = "availability"
    STATE = "state"
    VERDICT = "verdict"
    ALERT = "alert"
    SAMPLES = "samples"
    JOURNAL = "journal"
    REPLY = "reply"
    # To the rig.
    STORED = "stored"
    COMMAND = "command"
    MANIFEST = "manifest"
    CHUNK = "chunk"


def check_rig_name(name: str) -> str:
    """A rig's name is used in topics, logins and file names, so it has no special characters."""
    if not re.fullmatch(_NAME, name):
        raise RigwatchError(
            f"{name!r} cannot name a rig; use up to 48 letters, digits, '-' and '_', "
            "starting with a letter or digit"
        )
    return name


@dataclass(frozen=True)
class Topics:
    prefix: str = DEFAULT_PREFIX

    def __post_init__(self) -> None:
        if not re.fullmatch(rf"{_NAME}(/{_NAME}){{0,7}}", self.prefix):
            raise RigwatchError(
                f"{self.prefix!r} cannot be a topic prefix; use letters, digits, '-' and '_', "
                "with '/' between levels"
            )

    def of(self, rig: str, leaf: Leaf) -> str:
        return f"{self.prefix}/{rig}/{leaf}"

    def parse(self, topic: str) -> tuple[str, Leaf] | None:
        """The rig and leaf of one of our topics, or None for any other topic."""
        found = re.fullmatch(rf"{self.prefix}/({_NAME})/({'|'.join(Leaf)})", topic)
        return (found[1], Leaf(found[2])) if found else None
