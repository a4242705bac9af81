"""Work that `serve` does on a thread of its own."""

import threading
from abc import ABC, abstractmethod
from typing import Self


class Background(ABC):
    """Runs while it is entered. `_run` must return soon after `_closing` is set."""

    def __init__(self, name: str) -> None:
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()

    @abstractmethod
    def _run(self) -> None: ...
