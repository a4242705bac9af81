"""A rig's history of messages, written straight into the workspace's store."""

import time

from firmware_protocol.messages import Checkup, Range, RodReading, TowerReading
from tests.support.workspace import a_state

MARKUP = "<img src=x onerror=alert(1)>"


def a_checkup(number=0, health=100.0, days_ago=0.0, drop_b=0.0, play_b_left=0.0, **changes):
    towers = tuple(
        TowerReading(
            tower=tower,
            resonance_hz=hz * (1 - drop / 100),
            uncertainty_hz=0.1,
            change_percent=-drop,
        )
        for tower, hz, drop in (("A", 41.0, 0.2), ("B", 40.0, drop_b), ("C", 43.0, 0.1))
    )
    rods = tuple(
        RodReading(state=f"JB-{n}", play_um=play_b_left if n == 3 else n) for n in range(1, 7)
    )
    fields = {
        "id": f"c{number}",
        "range": Range("r", 9000 * number, 9000 * number + 8000),
        "verdict": "normal",
        "health": health,
        "towers": towers,
        "rods": rods,
        "at": time.time() - 86400 * days_ago,
    }
    return Checkup(**fields | changes)


def report(rig, checkup=None, **state):
    if checkup:
        rig.journal.add(checkup)
        state = {"checkup": checkup, "health": checkup.health, "baseline_checkups": 2} | state
    rig.journal.set_online(True)
    rig.journal.set_state(a_state(**{"rate_hz": 100, "at": time.time()} | state))
