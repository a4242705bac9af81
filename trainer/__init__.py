"""The workstation package. The estimators load on first use, so the CLI starts without torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trainer.learning.ssdl import SSDLClassifier
    from trainer.transfer.classifier import TransferClassifier
    from trainer.transfer.features import EEMDFeatures
    from trainer.transfer.tca import TCA

__all__ = ["TCA", "EEMDFeatures", "SSDLClassifier", "TransferClassifier"]

_HOMES = {
    "SSDLClassifier": "trainer.learning.ssdl",
    "TransferClassifier": "trainer.transfer.classifier",
    "EEMDFeatures": "trainer.transfer.features",
    "TCA": "trainer.transfer.tca",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'trainer' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
