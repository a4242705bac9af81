"""Builds a rig's model from stretches of samples, and compares it with the running one.

This package takes arrays and returns a model. It does not read the store.
"""

from typing import TYPE_CHECKING, Any

from trainer.monitor.checkups import find_checkups
from trainer.monitor.diversity import pick_diverse, summarise
from trainer.monitor.gate import GateDecision, compare
from trainer.monitor.report import Built, Report
from trainer.monitor.stretches import Stretch

if TYPE_CHECKING:
    from trainer.monitor.build import build_model

__all__ = [
    "Built",
    "GateDecision",
    "Report",
    "Stretch",
    "build_model",
    "compare",
    "find_checkups",
    "pick_diverse",
    "summarise",
]


def __getattr__(name: str) -> Any:
    """Only building needs torch, which takes seconds to import."""
    if name != "build_model":
        raise AttributeError(name)
    from trainer.monitor.build import build_model

    return build_model
