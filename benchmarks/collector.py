"""One `rigwatch serve` against one rig and then 100, at 100 Hz, through Mosquitto.

The rigs are one process that sends what a daemon sends: a batch every two seconds, a state every
ten. First they run in real time, then each drains a backlog as fast as it is acknowledged.
"""

import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil

from edge.daemon.recorder import BATCH_S
from edge.shared.mqtt import Connection
from firmware_protocol.messages import Stored, decode, encode
from firmware_protocol.topics import EVERY_RIG, Leaf
from tests.support.broker import Mosquitto
from tests.support.waiting import wait_for
from tests.support.workspace import a_state, batch, new_rig, noise
from trainer.enrolment.enrol import initialise

RIG_COUNTS = (1, 100)
BATCH = round(100 * BATCH_S)
LIVE_ROUNDS, BACKLOG_ROUNDS, IN_FLIGHT = 15, 200, 4


class Rigs:
    def __init__(self, broker, names):
        self.names = names
        self.topics, self.counts = broker.topics, noise(BATCH)
        self.sent, self.waits = {}, []
        self.room = threading.Semaphore(IN_FLIGHT * len(self.names))
        stored = self.topics.of(EVERY_RIG, Leaf.STORED)
        self.link = Connection(broker, subscriptions=[stored], on_message=self.on_message).connect()

    def on_message(self, topic, payload, _retained):
        for part in decode(payload, Stored).ranges:
            self.waits.append(time.monotonic() - self.sent.pop((self.topics.parse(topic)[0], part)))
            self.room.release()

    def send(self, rig, number):
        message = batch("r", number * BATCH, self.counts)
        assert self.room.acquire(timeout=60)
        self.sent[rig, message.range] = time.monotonic()
        self.link.publish(self.topics.of(rig, Leaf.SAMPLES), encode(message))

    def live(self):
        began = time.monotonic()
        for number in range(LIVE_ROUNDS):
            for place, rig in enumerate(self.names):
                time.sleep(
                    max(0, began + (number + place / len(self.names)) * BATCH_S - time.monotonic())
                )
                self.send(rig, number)
                if (number + place) % 5 == 0:
                    self.link.publish(
                        self.topics.of(rig, Leaf.STATE), encode(a_state(uptime_s=number))
                    )
        time.sleep(max(0, began + LIVE_ROUNDS * BATCH_S - time.monotonic()))

    def backlog(self):
        for number in range(LIVE_ROUNDS, LIVE_ROUNDS + BACKLOG_ROUNDS):
            for rig in self.names:
                self.send(rig, number)


def measure(name, phase, rigs, process):
    rigs.waits.clear()
    began, cpu = time.monotonic(), sum(process.cpu_times()[:2])
    phase()
    wait_for(lambda: not rigs.sent, "the last acknowledgement")
    seconds, cpu = time.monotonic() - began, sum(process.cpu_times()[:2]) - cpu
    print(
        f"{name}: {len(rigs.waits) * BATCH / seconds:,.0f} samples/s, {cpu / seconds:.1%} of a "
        f"core, acknowledged in {np.percentile(rigs.waits, 99) * 1000:.0f} ms (p99), "
        f"{process.memory_info().rss / 2**20:.0f} MB"
    )


def run(count):
    names = [f"rig{number}" for number in range(count)]
    with tempfile.TemporaryDirectory() as folder, Mosquitto(Path(folder) / "broker") as broker:
        workspace = new_rig(Path(folder) / "w", broker.settings, names[0]).workspace
        for name in names:
            workspace.add_rig(name)
        initialise(workspace.root)  # It writes the new rigs' configs.
        command = [sys.executable, "-m", "trainer", "-w", workspace.root, "serve", "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as serve:
            try:
                rigs = Rigs(broker.settings, names)
                topic, first = rigs.topics.of(names[0], Leaf.STATE), workspace.rig(names[0])
                wait_for(
                    lambda: (
                        rigs.link.publish(topic, encode(a_state()))
                        and first.journal.last_contact().at
                    )
                )
                measure(f"{count} live", rigs.live, rigs, psutil.Process(serve.pid))
                measure(f"{count} with a backlog", rigs.backlog, rigs, psutil.Process(serve.pid))
                rigs.link.close()
            finally:
                serve.terminate()
        stored = sum(rig.samples.totals()[1] for rig in workspace.rigs())
        print(
            f"stored {stored:,} of {len(names) * BATCH * (LIVE_ROUNDS + BACKLOG_ROUNDS):,} samples"
        )
        print(f"{workspace.database.used_bytes() / stored:.1f} bytes a sample")


if __name__ == "__main__":
    for count in RIG_COUNTS:
        run(count)
