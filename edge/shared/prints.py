"""The print records that the Pi keeps, and their description as text."""

from collections.abc import Sequence
from datetime import datetime

from edge.storage.state_file import Versioned
from firmware_protocol.messages import Print, PrintAlert, one_line

PRINTS_FILE = "prints.json"


class Prints(Versioned, kw_only=True):
    latest: list[Print] = []  # noqa: RUF012 (msgspec copies it)
    """Oldest first."""
    start: float = 0
    """When the last print began, by Klipper's clock. It distinguishes two prints of one file."""


def listing(records: Sequence[Print]) -> str:
    return "\n".join(map(describe, records)) or "No prints. A rig learns of them from Moonraker."


def describe(record: Print) -> str:
    words = f"{datetime.fromtimestamp(record.began_at):%Y-%m-%d %H:%M} {record.file}: "
    words += "its end was not seen" if record.outcome == "unknown" else record.outcome
    if record.outcome != "printing" and record.printing_s:
        hours, minutes = divmod(round(record.printing_s / 60), 60)
        length = f"{hours} h {minutes} min" if hours else f"{minutes} min"
        words += f", {record.watched_s / record.printing_s:.0%} of {length} watched"
    return one_line(f"{words}; {', '.join(map(_alert, record.alerts)) or 'no alerts'}", 5000)


def _alert(alert: PrintAlert) -> str:
    if alert.before:
        return f"{alert.state} from before it began"
    height = "an unknown height" if alert.height_mm is None else f"{alert.height_mm:.1f} mm"
    return f"{alert.state} at {height}"
