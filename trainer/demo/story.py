"""The demo's steps: take a baseline, hear of a joint that was never labelled, and retrain."""

from collections.abc import Callable
from dataclasses import dataclass

from edge.shared.mqtt import Connection
from firmware_protocol.errors import RigwatchError
from firmware_protocol.messages import Alert, Checkup, decode
from firmware_protocol.parts import NORMAL
from firmware_protocol.topics import Leaf
from firmware_protocol.wording import checkup_lines
from simulator import Day, Printer
from trainer.demo.bench import CHECKUP, Bench, running_bench
from trainer.rigs.client import RigClient
from trainer.store.ranges import subtract
from trainer.store.workspace import Rig
from trainer.workflows.label import label_alert
from trainer.workflows.push import await_answer, queue_push
from trainer.workflows.retrain import retrain
from trainer.workflows.train import train

BASELINE_CHECKUPS = 2
LOOSENED = "JB-3"
SPEED = 40.0


@dataclass(frozen=True)
class Story:
    rig: Rig
    rig_client: RigClient
    seed: int
    tell: Callable[[str], None]

    @property
    def printer(self) -> Printer:
        return Printer.draw(self.seed)

    def day(self, number: int) -> Day:
        return Day.draw(10 * self.seed + number)

    def run(self) -> Alert:
        """Returns the alert that named the loosened joint, and raises if none did."""
        self.tell(f"Starting a simulated printer at {SPEED:g} times real speed, and the daemon.")
        with running_bench(self.rig, self.rig_client, self.printer, self.day(1), SPEED) as bench:
            self._take_baseline(bench)
        self.tell("Another day: the printer has been moved, and the Pi has restarted.")
        with running_bench(self.rig, self.rig_client, self.printer, self.day(2), SPEED) as bench:
            alert = self._loosen(bench)
            self._retrain(bench, alert)
        return alert

    def _take_baseline(self, bench: Bench) -> None:
        self.tell(f"{BASELINE_CHECKUPS} check-ups with all tight, labelled `{NORMAL}`.")
        for _ in range(BASELINE_CHECKUPS):
            self.rig.labels.add(NORMAL, self._check_up(bench).parts, "demo")
        model = train(self.rig, seed=self.seed)
        push = queue_push(self.rig, self.rig.models.file(model.version))
        await_answer(self.rig_client, self.rig, push)
        self.tell(f"The daemon verified and runs model {model.version}. No fault is labelled.")

    def _retrain(self, bench: Bench, alert: Alert) -> None:
        label_alert(self.rig, alert.id, alert.state)
        self.tell(f"\nThe owner finds {alert.state} loose, labels the alert so, and tightens it.")
        bench.printer.tighten()
        self.tell(checkup_lines(self._check_up(bench))[0])
        self.tell(f"Retraining on the labels and {self.rig.samples.totals()[1]:,} samples in all.")
        decision = retrain(self.rig, seed=self.seed)
        if decision.promoted:
            await_answer(self.rig_client, self.rig, self.rig.models.pushes()[0])
        outcome = "now runs" if decision.promoted else "was not sent"
        self.tell(f"The daemon {outcome} model {decision.candidate}: {decision.reason}.")

    def _loosen(self, bench: Bench) -> Alert:
        broker = self.rig.workspace.settings.broker
        topic = broker.topics.of(self.rig.name, Leaf.ALERT)
        heard: list[bytes] = []

        def hear(on: str, payload: bytes, _retained: bool) -> None:
            if on == topic and decode(payload, Alert).kind != "sensor":
                heard.append(payload)

        with Connection(broker, subscriptions=[topic], on_message=hear):
            self.tell(checkup_lines(self._check_up(bench))[0])
            if heard:
                raise RigwatchError(f"the healthy printer raised an alert: {heard[0].decode()}")
            self.tell(f"Loosening {LOOSENED}, and running the check-up again.")
            bench.printer.loosen(LOOSENED)
            self.tell("\n".join(checkup_lines(self._check_up(bench))))
            payload = bench.until(
                lambda: next((p for p in heard if decode(p, Alert).state == LOOSENED), None),
                f"an alert that names {LOOSENED}",
            )
        self.tell(f"\nAn MQTT subscriber received on {topic}:\n{payload.decode()}")
        return decode(payload, Alert)

    def _check_up(self, bench: Bench) -> Checkup:
        """Run one, and wait until the rig has reported it and its samples are stored."""
        count = len(self.rig.journal.checkups())
        bench.printer.play(CHECKUP)
        checkup = bench.until(lambda: self.rig.journal.checkups()[count:], "a check-up")[0]
        bench.until(lambda: not subtract(checkup.parts, self.rig.samples.spans()), "its samples")
        return checkup
