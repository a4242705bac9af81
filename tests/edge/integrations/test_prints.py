import pytest

from edge.integrations.print_log import MAX_PRINTS
from edge.shared.prints import describe
from tests.support.alerts import a_state, an_alert
from tests.support.klipper import Bench


def test_a_print_has_its_file_the_share_watched_and_each_alert_at_its_height():
    bench = Bench()
    bench.alert(id="old", state="SB-2")
    bench.wait(10)
    bench.klipper.begin("vases/tall one.gcode")
    bench.wait(2)
    bench.klipper.height_mm = 0.2
    bench.alert(id="early", state="JB-1")
    bench.wait(2698)
    bench.klipper.height_mm = 12.4
    bench.alert(id="blind", kind="sensor", state="noisy")
    bench.alert(id="t", kind="test", state="test")
    bench.wait(900)
    bench.klipper.height_mm = 20
    bench.alert(id="early", state="JB-7", revision=1)
    bench.klipper.become("paused")
    bench.wait(600)
    bench.klipper.become("complete")
    bench.alert(id="late", status="cleared", revision=1, kind="test")
    bench.wait(10)
    assert describe(bench.sent[-1])[17:] == (
        "vases/tall one.gcode: complete, 75% of 1 h 0 min watched; "
        "SB-2 from before it began, JB-7 at 0.2 mm, noisy at 12.4 mm"
    )
    assert [record.revision for record in bench.sent] == [1, 2, 3, 4]
    assert bench.file.load().latest == bench.sent[-1:]


@pytest.mark.parametrize("outage", ["daemon", "verdicts"])
def test_time_without_verdicts_is_not_watched(outage):
    bench = Bench()
    bench.klipper.begin("cube.gcode")
    bench.wait(100)
    if outage == "daemon":
        bench.rig.stop()
        bench.pass_time(100)
        bench.restart()
        bench.rig.on_state(a_state(alerts=(an_alert(),)), bench.now_s)
    else:
        bench.wait(100, verdicts=False)
    bench.wait(100)
    bench.klipper.become("cancelled")
    bench.wait(5)
    (record,) = bench.file.load().latest
    assert (record.outcome, record.printing_s) == ("cancelled", 300)
    assert record.watched_s == pytest.approx(200, abs=10)
    assert all(each.height_mm is None and not each.before for each in record.alerts)


def test_an_alert_while_moonraker_is_away_gets_no_wrong_height():
    bench = Bench()
    bench.klipper.begin("cube.gcode")
    bench.wait(10)
    bench.online = False
    bench.alert()
    bench.alert(status="cleared", revision=1)
    bench.wait(100)
    bench.klipper.become("complete")
    bench.wait(100)
    bench.alert(id="afterwards")
    bench.online = True
    bench.wait(10)
    assert describe(bench.sent[-1]).endswith("of 2 min watched; SB-1 at an unknown height")


def test_the_same_file_again_is_another_print_and_a_shutdown_is_an_error():
    bench = Bench()
    for _ in range(MAX_PRINTS + 1):
        bench.klipper.begin("cube.gcode")
        bench.wait(10)
    bench.klipper.objects["webhooks"]["state"] = "shutdown"
    bench.wait(20)
    outcomes = [record.outcome for record in bench.file.load().latest]
    assert outcomes == ["unknown"] * (MAX_PRINTS - 1) + ["error"]
