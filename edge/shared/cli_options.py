"""Options and value types that several commands share, on the Pi and on the workstation."""

import re
import sys
from pathlib import Path
from typing import Any

import click

_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Duration(click.ParamType):  # type: ignore[type-arg]  # Generic only in the newest click.
    """Seconds, from text such as `90`, `5m` or `2h`."""

    name = "duration"

    def __init__(self, longest_s: float) -> None:
        self._longest_s = longest_s

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        found = re.fullmatch(r"(\d+\.?\d*)\s*([smhd]?)", str(value).strip().lower())
        if not found:
            self.fail(f"{value!r} is not a duration; write it like 90s, 5m or 2h")
        seconds = float(found[1]) * _SECONDS_IN[found[2]]
        if seconds > self._longest_s:
            self.fail(f"{value!r} is over the limit of {self._longest_s / 3600:g} hours")
        return seconds


config_option = click.option(
    "--config",
    type=click.Path(path_type=Path, readable=False),
    help="The rig's file from `rigwatch init`. Default: the installed one, if any.",
)
port_option = click.option("--port", help="The sensor's serial port, like /dev/ttyUSB0.")
broker_option = click.option("--broker", metavar="HOST[:PORT]", help="The MQTT broker.")


def _ask_for_addresses(_c: click.Context, _p: click.Parameter, urls: tuple[str, ...]) -> object:
    return tuple(
        (
            url or click.prompt("Notification address", hide_input=sys.stdin.isatty(), err=True)
        ).strip()
        for url in urls
    )


notify_option = click.option(
    "--notify",
    metavar="[URL]",
    multiple=True,
    is_flag=False,
    flag_value="",
    callback=_ask_for_addresses,
    help="Send alerts to this Apprise address too, like ntfys://ntfy.sh/TOPIC. Alone, it asks for "
    "one, which keeps the secret out of your shell's history.",
)
