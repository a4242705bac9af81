"""Faults of the Pi's own disk and clock."""

import pytest

from firmware_protocol.messages import Mark, Mute, SendTestAlert
from tests.support.disk import small_disk
from tests.support.site import Site
from tests.support.waiting import wait_for

JUMPING_CLOCK = """
import os, time
true_time = time.time
time.time = lambda: true_time() + float(os.readlink(os.path.dirname(__file__) + "/offset"))
"""


def test_a_corrupt_spool_on_a_full_disk_and_a_jumping_clock_stop_nothing(tmp_path, seed):
    def set_clock(offset_s):
        (tmp_path / "next").symlink_to(str(offset_s))
        (tmp_path / "next").replace(tmp_path / "offset")

    (tmp_path / "sitecustomize.py").write_text(JUMPING_CLOCK)
    set_clock(-1e8)  # A Pi boots with the time at which it was last shut down.
    with small_disk(tmp_path / "card") as disk:
        for name in ("spool.db", "journal.db"):
            (disk.path / name).write_bytes(b"rubbish" * 1000)
        options = {"state_dir": str(disk.path), "env": {"PYTHONPATH": str(tmp_path)}}
        with Site(tmp_path, speed=20, seed=seed, baseline=True, **options) as site:
            site.up()
            assert "damaged" in site.edge.output
            disk.fill()
            mark = site.order(Mark(next_s=20))
            site.ask(Mute(600))
            for offset_s in (0, -1e6):
                set_clock(offset_s)
                told = len(site.alerts)
                site.ask(SendTestAlert())
                assert site.alerts[told:][-1].status == "raised"
            (marked,) = wait_for(lambda: site.reply(mark)).ranges
            assert marked.stop - marked.start == 2000
            assert site.state.muted_for_s <= 600
            assert "cannot write" in wait_for(lambda: site.state.disk)
            assert site.settle().all()
            assert len(site.rig.samples.spans()) == 1


@pytest.mark.usefixtures("only_in_long_run")
def test_a_read_only_disk_stops_nothing_and_its_backlog_waits(tmp_path, seed):
    with (
        small_disk(tmp_path / "card") as disk,
        Site(tmp_path, speed=5, seed=seed, baseline=True, state_dir=str(disk.path)) as site,
    ):
        site.up().serve.stop()
        site.await_samples(2000)
        site.sensor.silent = True
        raised = site.await_state(state="silent").alerts
        site.edge.stop()
        disk.remount("ro")
        run = site.state.run
        site.edge.start()
        assert wait_for(lambda: site.state.run != run and site.state).alerts == raised
        site.sensor.silent = False
        site.serve.start()
        site.await_state(sensor="ok", alerts=())
        wait_for(lambda: site.state.disk and len(site.rig.journal.alerts()) == 1)
        disk.remount("rw")
        site.await_state(disk=None)
        assert site.settle().all()


@pytest.mark.usefixtures("only_in_long_run")
def test_a_full_spool_keeps_what_was_marked_and_reports_the_loss(tmp_path, seed):
    with Site(tmp_path, speed=50, seed=seed, baseline=True, spool={"max_mb": 0.5}) as site:
        site.up().serve.stop()
        (marked,) = site.ask(Mark(next_s=30)).ranges
        site.await_samples(80_000)
        site.sensor.silent = True
        site.await_state(state="silent")
        site.serve.start()
        times = site.settle()
        assert len(site.rig.samples.read(marked)) == 3000
        assert 0 < (times == 0).sum() <= site.state.lost_samples <= (times == 0).sum() + 5000
