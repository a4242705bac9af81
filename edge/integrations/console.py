"""The lines that are waiting to be shown in the printer's console. No I/O."""

from collections.abc import Iterable

from edge.shared.report import alert_name
from firmware_protocol.messages import Alert


class Console:
    def __init__(self) -> None:
        self.unsaid: dict[str, list[str]] = {}
        """Lines by subject. A newer message on a subject replaces one that was not shown yet."""
        self._told: dict[str, str] = {}
        """For each raised alert, the name under which it was last shown."""

    def say(self, subject: str, lines: Iterable[str]) -> None:
        self.unsaid[subject] = list(lines)

    def add(self, subject: str, sentence: str) -> None:
        self.say(subject, [" ".join([*self.unsaid.get(subject, []), sentence])])

    def note(self, alert: Alert) -> None:
        name = alert_name(alert)
        if alert.status == "cleared" or alert.muted:
            told = self._told.pop(alert.id, None)
            never_said = self.unsaid.pop(alert.id, None)
            if told and not never_said and not alert.muted:
                self.say(alert.id, [f"cleared ({name})."])
        elif self._told.get(alert.id) != name and not alert.acknowledged:
            self._told[alert.id] = name
            self.say(alert.id, [f"alert ({name}). Inspect {alert.inspect}."])
