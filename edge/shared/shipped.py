"""The files of systemd/, from a checkout or from the wheel."""

from importlib.resources import files
from pathlib import Path

SOURCE = Path(__file__).parents[2]


def shipped(name: str) -> str:
    in_checkout = SOURCE / "systemd" / name
    file = in_checkout if in_checkout.exists() else files("rigwatch_systemd") / name
    return file.read_text(encoding="utf-8")
