"""Alerts and states, for tests of what reads them."""

from firmware_protocol.messages import Alert, Checkup, Range, RodReading, State, TowerReading


def an_alert(**fields):
    usual = {"id": "a1", "revision": 0, "status": "raised", "kind": "fault", "state": "SB-1"}
    words = {"inspect": "the belt of tower A", "evidence": "40 of 45 windows"}
    return Alert(**{**usual, **words, "raised_at": 0, "changed_at": 0, **fields})


def a_checkup(**fields):
    """A check-up that finds tower B's belt loose."""
    towers = tuple(
        TowerReading(tower=name, resonance_hz=hertz, uncertainty_hz=0.1, change_percent=change)
        for name, hertz, change in (("A", 41.0, 0.0), ("B", 37.6, -6.0), ("C", 42.0, 0.5))
    )
    rods = tuple(RodReading(state=f"JB-{n}", play_um=3 * n) for n in range(1, 7))
    usual = {"id": "c1", "range": Range("r", 0, 8000), "verdict": "SB-2", "health": 30.0, "at": 0}
    return Checkup(**{**usual, "loose": ("SB-2",), "towers": towers, "rods": rods, **fields})


def a_state(**fields):
    return State(
        **{"state": "normal", "sensor": "ok", "run": "r", "uptime_s": 1, "at": 0, **fields}
    )
