"""The lines that are waiting to be shown in the printer's console. No I/O."""

from collections.abc import Iterable

from edge.shared.report import alert_name
from firmware_protocol.messages import Alert


class Console:
    def __init__(self) -> None:
        self.pending: dict[str, list[str]] = {}
        """Lines by subject. A newer message on a subject replaces one that was not shown yet."""
        self._shown_names: dict[str, str] = {}
        """For each raised alert, the name under which it was last shown."""

    def say(self, subject: str, lines: Iterable[str]) -> None:
        self.pending[subject] = list(lines)

    def add(self, subject: str, sentence: str) -> None:
        self.say(subject, [" ".join([*self.pending.get(subject, []), sentence])])

    def note(self, alert: Alert) -> None:
        name = alert_name(alert)
        if alert.status == "cleared" or alert.muted:
            shown = self._shown_names.pop(alert.id, None)
            never_shown = self.pending.pop(alert.id, None)
            if shown and not never_shown and not alert.muted:
                self.say(alert.id, [f"cleared ({name})."])
        elif self._shown_names.get(alert.id) != name and not alert.acknowledged:
            self._shown_names[alert.id] = name
            self.say(alert.id, [f"alert ({name}). Inspect {alert.inspect}."])
