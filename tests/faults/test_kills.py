import random
import time
from collections import Counter

import numpy as np
import pytest

from firmware_protocol.messages import Acknowledge, SendTestAlert, State
from firmware_protocol.model_file import version_of
from firmware_protocol.topics import Leaf
from tests.support.graphs import tiny_model
from tests.support.site import Site
from tests.support.waiting import wait_for
from trainer.workflows.push import queue_push

FIVE_SECONDS = 500
MOMENTS = ("daemon, in a model swap", "collector", "daemon, at an alert", "daemon, at any time")


@pytest.mark.timeout(3000)
def test_kill_9_loses_no_alert_no_acknowledged_sample_and_at_most_five_seconds(
    tmp_path, seed, long_run
):
    rng, deaths, orders = random.Random(seed), [], []
    moments = rng.choices(MOMENTS, k=100) if long_run else MOMENTS
    with Site(tmp_path, seed=seed) as site:
        queue_push(site.rig, tiny_model(says="JB-1"))
        (fault,) = site.up().await_state(state="JB-1").alerts
        site.ask(Acknowledge(fault.id))
        for turn, moment in enumerate(moments):
            run = site.state.run
            if moment == "collector":
                site.await_samples(rng.randrange(400 if long_run else 1))
                _await_commit(site, rng)
                site.serve.kill()
                site.serve.start()
                continue
            if moment == "daemon, in a model swap":
                model = tiny_model(says="JB-1", name=turn, padding=300_000)
                _await_swap(site, model, rng)
            elif moment == "daemon, at an alert":
                orders.append(site.order(SendTestAlert()))
                time.sleep(rng.uniform(0, 0.03))
            else:
                site.await_samples(rng.randrange(800 if long_run else 200))
            before = site.sensor.sent
            site.edge.kill()
            wait_for(lambda: not site.sensor.listening)
            deaths.append((before - FIVE_SECONDS, site.sensor.sent))
            site.edge.start()
            wait_for(lambda run=run: site.state.run != run, "the daemon to return")

        site.await_state(model=version_of(model))
        states = site.listener.on(Leaf.STATE, State)
        assert all(state.outcome is None or state.outcome.accepted for state in states)
        assert [s.sequence for s in states] == sorted(s.sequence for s in states)
        site.await_samples(10)
        times = site.settle()
        missing = np.flatnonzero(times == 0)
        assert all(any(start <= n < stop for start, stop in deaths) for n in missing)

        (kept,) = [alert for alert in site.rig.journal.alerts() if alert.kind == "fault"]
        assert (kept.id, kept.status, kept.acknowledged) == (fault.id, "raised", True)
        told = {alert.id for alert in site.alerts if alert.kind == "test"}
        assert told == {alert.id for alert in site.rig.journal.alerts() if alert.kind == "test"}
        assert sum(site.reply(name) is not None for name in orders) <= len(told) <= len(orders)
        repeats = sum(n - 1 for n in Counter((a.id, a.revision) for a in site.alerts).values())
        worst = max(_lost_before(times, stop, deaths) for _, stop in deaths)
        print(
            f"{dict(Counter(moments))}: {len(times)} samples sent, {len(missing)} lost, at most "
            f"{worst} by one kill; {len(told)} alerts, none lost, {repeats} messages repeated"
        )


def _await_commit(site, rng):
    """Wait until the collector is storing a batch, or has just done so."""
    heard = len(site.listener.on(Leaf.SAMPLES))
    wait_for(lambda: len(site.listener.on(Leaf.SAMPLES)) > heard, "a batch")
    time.sleep(rng.uniform(0, 0.01))


def _await_swap(site, model, rng):
    """Wait until the transfer or the smoke test is under way, or the model is being saved."""
    heard = len(site.listener.on(Leaf.MANIFEST))
    queue_push(site.rig, model)
    if rng.random() < 0.5:
        wait_for(lambda: len(site.listener.on(Leaf.MANIFEST)) > heard, "a manifest")
        time.sleep(rng.uniform(0, 0.6))
    else:
        saved = f"models/{version_of(model)}*.onnx"
        wait_for(lambda: any(site.edge.state.glob(saved)), "the model's file")
        time.sleep(rng.uniform(0, 0.02))


def _lost_before(times, death, deaths):
    since = max([stop for _, stop in deaths if stop < death], default=0)
    return int((times[since:death] == 0).sum())
