"""The demo's steps: take a baseline, detect a loose joint that was never labelled, and retrain."""

from collections.abc import Callable
from dataclasses import dataclass

from edge.shared.mqtt import Connection
from firmware_protocol.errors import RigwatchError
from firmware_protocol.messages import Alert, Checkup, decode
from firmware_protocol.parts import NORMAL
from firmware_protocol.topics import Leaf
from firmware_protocol.wording import checkup_lines
from simulator import Day, Printer
from trainer.demo.simulated_rig import CHECKUP, SimulatedRig, running_simulated_rig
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
class Scenario:
    rig: Rig
    rig_client: RigClient
    seed: int
    say: Callable[[str], None]

    @property
    def printer(self) -> Printer:
        return Printer.draw(self.seed)

    def day(self, number: int) -> Day:
        return Day.draw(10 * self.seed + number)

    def run(self) -> Alert:
        """Returns the alert that named the loosened joint, and raises if none did."""
        self.say(f"Starting a simulated printer at {SPEED:g} times real speed, and the daemon.")
        with running_simulated_rig(
            self.rig, self.rig_client, self.printer, self.day(1), SPEED
        ) as simulated:
            self._take_baseline(simulated)
        self.say("Another day: the printer has been moved, and the Pi has restarted.")
        with running_simulated_rig(
            self.rig, self.rig_client, self.printer, self.day(2), SPEED
        ) as simulated:
            alert = self._loosen(simulated)
            self._retrain(simulated, alert)
        return alert

    def _take_baseline(self, simulated: SimulatedRig) -> None:
        self.say(f"{BASELINE_CHECKUPS} check-ups with all tight, labelled `{NORMAL}`.")
        for _ in range(BASELINE_CHECKUPS):
            self.rig.labels.add(NORMAL, self._check_up(simulated).parts, "demo")
        model = train(self.rig, seed=self.seed)
        push = queue_push(self.rig, self.rig.models.file(model.version))
        await_answer(self.rig_client, self.rig, push)
        self.say(f"The daemon verified and runs model {model.version}. No fault is labelled.")

    def _retrain(self, simulated: SimulatedRig, alert: Alert) -> None:
        label_alert(self.rig, alert.id, alert.state)
        self.say(f"\nThe owner finds {alert.state} loose, labels the alert so, and tightens it.")
        simulated.printer.tighten()
        self.say(checkup_lines(self._check_up(simulated))[0])
        self.say(f"Retraining on the labels and {self.rig.samples.totals()[1]:,} samples in all.")
        decision = retrain(self.rig, seed=self.seed)
        if decision.promoted:
            await_answer(self.rig_client, self.rig, self.rig.models.pushes()[0])
        outcome = "now runs" if decision.promoted else "was not sent"
        self.say(f"The daemon {outcome} model {decision.candidate}: {decision.reason}.")

    def _loosen(self, simulated: SimulatedRig) -> Alert:
        broker = self.rig.workspace.settings.broker
        topic = broker.topics.of(self.rig.name, Leaf.ALERT)
        received: list[bytes] = []

        def on_message(on: str, payload: bytes, _retained: bool) -> None:
            if on == topic and decode(payload, Alert).kind != "sensor":
                received.append(payload)

        with Connection(broker, subscriptions=[topic], on_message=on_message):
            self.say(checkup_lines(self._check_up(simulated))[0])
            if received:
                raise RigwatchError(f"the healthy printer raised an alert: {received[0].decode()}")
            self.say(f"Loosening {LOOSENED}, and running the check-up again.")
            simulated.printer.loosen(LOOSENED)
            self.say("\n".join(checkup_lines(self._check_up(simulated))))
            payload = simulated.until(
                lambda: next((p for p in received if decode(p, Alert).state == LOOSENED), None),
                f"an alert that names {LOOSENED}",
            )
        self.say(f"\nAn MQTT subscriber received on {topic}:\n{payload.decode()}")
        return decode(payload, Alert)

    def _check_up(self, simulated: SimulatedRig) -> Checkup:
        """Run a check-up, and wait until the rig has reported it and its samples are stored."""
        count = len(self.rig.journal.checkups())
        simulated.printer.play(CHECKUP)
        checkup = simulated.until(lambda: self.rig.journal.checkups()[count:], "a check-up")[0]
        simulated.until(
            lambda: not subtract(checkup.parts, self.rig.samples.spans()), "its samples"
        )
        return checkup
