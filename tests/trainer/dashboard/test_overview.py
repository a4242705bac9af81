import pytest

from firmware_protocol.messages import Checkup, Range
from firmware_protocol.parts import PARTS, Part, describe
from tests.support.workspace import a_state, an_alert, new_rig
from trainer.dashboard.overview import rig_summary, suspect


def test_a_joint_is_marked_only_if_the_alert_names_its_end():
    assert suspect(an_alert(state="JB-9", inspect=describe("JB-9"))) == PARTS["JB-9"]
    assert suspect(an_alert(state="JB-9", inspect="both ends")) == Part("JB-9", "B", "left")
    assert suspect(an_alert(state="SB-3")) == PARTS["SB-3"]
    assert suspect(an_alert(kind="unknown", state="unknown")) is None


def test_an_offline_rig_keeps_its_alert_and_loses_its_state(tmp_path):
    rig = new_rig(tmp_path)
    alerts = (an_alert(id="t", kind="test", state="test"), an_alert(id="f"))
    rig.journal.set_state(a_state(alerts=alerts, printer="standby"))
    seen = rig_summary(rig)
    assert (seen.state, seen.printer, seen.alerts[0].id) == ("offline", None, "f")


@pytest.mark.parametrize(
    ("health", "days", "changes", "answer"),
    [
        (100, 0, {}, "yes"),
        (75, 6, {"state": "idle"}, "yes"),
        (100, 8, {}, "unknown"),
        (None, 0, {}, "unknown"),
        (100, 0, {"sensor": "silent"}, "unknown"),
        (100, 0, {"state": "sensor-moved"}, "unknown"),
        (57, 0, {}, "wear"),
        (100, 0, {"state": "JB-1", "alerts": (an_alert(kind="wear"),)}, "wear"),
        (34, 0, {"state": "idle"}, "no"),
        (100, 0, {"alerts": (an_alert(kind="unknown", state="unknown"),)}, "no"),
        (100, 0, {"alerts": (an_alert(kind="test", state="test"),)}, "yes"),
    ],
)
def test_it_is_safe_only_on_a_recent_good_score_from_a_rig_that_watches(
    tmp_path, health, days, changes, answer
):
    rig = new_rig(tmp_path)
    checkup = Checkup(id="c", range=Range("r", 0, 9), verdict="normal", health=health, at=1)
    rig.journal.set_online(True)
    rig.journal.set_state(a_state(health=health, checkup=checkup, at=1 + 86400 * days, **changes))
    assert rig_summary(rig).safety.answer == answer
    assert rig_summary(rig, loosened=True).safety.answer == "no"
    rig.journal.set_online(False)
    assert rig_summary(rig).safety.answer == ("no" if answer == "no" else "unknown")
