"""A fake rig on the broker. It runs the real pipeline in the test's process, on its clock."""

import threading
import time

import msgspec

from edge.pipeline import Pipeline
from edge.pipeline.alerts import SavedAlerts
from edge.shared.mqtt import Connection
from firmware_protocol import messages as m
from firmware_protocol.channels import CHANNELS
from firmware_protocol.parts import component
from firmware_protocol.topics import Leaf
from tests.support.waiting import wait_for
from tests.support.workspace import a_state

_REPORT_S = 5


class StandIn:
    def __init__(self, rig):
        self.rig, self.pipeline = rig, Pipeline()
        self.orders, self.marks = [], []
        self._fields, self._replies, self._fed = {"state": "idle", "rate_hz": 100}, {}, 0
        self._lock, self._leaving = threading.RLock(), threading.Event()
        broker = rig.workspace.settings.broker
        self._topic = lambda leaf: broker.topics.of(rig.name, leaf)
        self._link = Connection(
            broker, subscriptions=[self._topic(Leaf.COMMAND)], on_message=self._obey
        )
        self._reporter = threading.Thread(target=self._keep_reporting)

    def __enter__(self):
        self._link.connect()
        self._reporter.start()
        self.set_online(True)
        self.report()
        return self

    def __exit__(self, *_):
        self._leaving.set()
        self._reporter.join()
        self._link.close()

    def set_online(self, online):
        self._link.publish(self._topic(Leaf.AVAILABILITY), m.ONLINE if online else m.OFFLINE)
        wait_for(lambda: self.rig.journal.last_contact().online == online)

    def hold(self, *alerts):
        """Act as if the rig had raised these alerts."""
        saved = SavedAlerts(raised={f"part {component(alert.state)}": alert for alert in alerts})
        self.pipeline = Pipeline(snapshot=msgspec.json.encode(saved))
        self.report()

    def feed(self, samples):
        with self._lock:
            events = self.pipeline.feed("r", self._fed, samples, CHANNELS, 100, time.time())
            self._fed += len(samples)
            self._tell(events)
        self.report()

    def report(self, **fields):
        """Publish a state, and return once the workspace has received it."""
        self._fields |= fields
        at = self._tell([])
        wait_for(lambda: (state := self.rig.journal.last_contact().state) and state.at >= at)

    def end_mark(self, *ranges):
        self._reply(m.Reply(id=wait_for(lambda: self.marks)[-1], ranges=ranges))

    def _keep_reporting(self):
        while not self._leaving.wait(_REPORT_S):
            self._tell([])

    def _tell(self, events):
        with self._lock:
            pipeline, now = self.pipeline, time.time()
            for event in events:
                if isinstance(event, m.Alert | m.Checkup):
                    self._send(Leaf.JOURNAL, m.JournalEntry(f"e{time.time_ns()}", event))
            state = a_state(
                at=now,
                alerts=pipeline.alerts,
                health=pipeline.health,
                checkup=pipeline.checkup,
                baseline_checkups=len(pipeline.baseline),
                muted_for_s=pipeline.muted_for_s(now),
                **self._fields,
            )
            self._send(Leaf.STATE, state)
        return now

    def _obey(self, _topic, payload, _retained):
        command, now = m.decode(payload, m.Command), time.time()
        if command.id in self._replies:
            return self._reply(self._replies[command.id])
        self.orders.append(command.action)
        with self._lock:
            match command.action:
                case m.Acknowledge(alert):
                    self._tell(self.pipeline.acknowledge(alert, now))
                case m.Clear(alert):
                    self._tell(self.pipeline.clear(alert, now))
                case m.DeclareHealthy(insist):
                    self._tell(self.pipeline.declare_healthy(now, insist))
                case m.Mute(seconds):
                    self._tell(self.pipeline.mute(seconds, now))
                case m.Mark(next_s=next_s) if next_s:
                    self._reply(m.Reply(id=command.id, done=False))
                    return self.marks.append(command.id)
        return self._reply(m.Reply(id=command.id))

    def _reply(self, reply):
        self._replies[reply.id] = reply
        self._send(Leaf.REPLY, reply)

    def _send(self, leaf, message):
        self._link.publish(self._topic(leaf), m.encode(message))
