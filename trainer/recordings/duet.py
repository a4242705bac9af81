"""A Duet board's accelerometer log: a CSV table whose last line gives the sample rate."""

import re
from collections.abc import Sequence
from statistics import fmean

from firmware_protocol.channels import same_rate
from firmware_protocol.errors import RigwatchError
from trainer.recordings.contents import FASTEST_HZ, counted
from trainer.recordings.headings import Heading, bare_axes

# RepRapFirmware ends a log with "Rate 1344, overflows 0". A spreadsheet adds quotes and separators.
_FOOTER = re.compile(r"(?im)^.*\brate (\d{1,9})[^\w\n]+overflows (\d{1,9})\b.*$")


def may_be_duet(headings: Sequence[Heading]) -> bool:
    return bool(bare_axes(headings)) and any(h.name.lower() == "sample" for h in headings)


class DuetFooters:
    """Collects a file's footers. Logs that were joined end to end have one each."""

    def __init__(self) -> None:
        self.found: list[tuple[int, int]] = []
        """Each footer's rate and number of overflows."""

    def take_from(self, text: str) -> str:
        """Returns the text with its footers blanked."""
        self.found += [(int(rate), int(overflows)) for rate, overflows in _FOOTER.findall(text)]
        return _FOOTER.sub("", text)

    def rate_hz(self, notes: list[str]) -> float | None:
        if overflows := sum(count for _, count in self.found):
            notes.append(
                f"the board reports {counted(overflows, 'overflow')}, so samples are missing at "
                "places that the file does not show; record again at a lower rate"
            )
        rates = [rate for rate, _ in self.found if 0 < rate <= FASTEST_HZ]
        if rates and not same_rate(min(rates), max(rates)):
            raise RigwatchError(
                f"it joins logs at {min(rates)} Hz and at {max(rates)} Hz; import them separately"
            )
        return fmean(rates) if rates else None
