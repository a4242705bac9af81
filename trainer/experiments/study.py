"""Runs an experiment's independent fits, here or on a cluster, and keeps each result on disk."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, TypeVar

import joblib
import msgspec
import numpy as np
from matplotlib.figure import Figure

from edge.shared.files import open_output
from firmware_protocol.errors import RigwatchError
from trainer.experiments import cwru, download

FORMAT_VERSION = 1
SCHEDULER_TIMEOUT_S = 10.0
Budget = Literal["quick", "reduced", "full"]
Result = dict[str, Any]
Key = TypeVar("Key")


class FitJob:
    """The call `function(data, **settings)`. Jobs with equal function and settings run only once.

    `function` must be defined at module level, and its settings and result must be valid JSON.
    """

    def __init__(self, function: Callable[..., Result], **settings: object) -> None:
        self.function = function
        self.settings = settings
        self.name = f"{function.__module__}.{function.__qualname__}"
        identity = [FORMAT_VERSION, version("rigwatch"), self.name, settings]
        self.key = hashlib.sha256(msgspec.json.encode(identity, order="sorted")).hexdigest()[:24]


class _Stored(msgspec.Struct):
    format: int
    job: str
    settings: dict[str, Any]
    result: Result


@dataclass(frozen=True)
class Study:
    """What an experiment's `report(study) -> Markdown` works with."""

    data: Path
    """The folder that holds cwru/."""
    out: Path
    budget: Budget
    seeds: Sequence[int]
    mirror: str = download.CWRU_URL
    progress: Callable[[float, str], None] = lambda share, text: None

    def need(self, states: Iterable[str], loads: Iterable[int] = (0,)) -> None:
        """Downloads those of these CWRU recordings that are not there."""
        folder, states = self.data / "cwru", list(states)
        wanted = [(state, load) for load in loads for state in states]
        for done, (state, load) in enumerate(wanted):
            if not cwru.file_path(folder, state, load).is_file():
                self.progress(done / len(wanted), f"Downloading CWRU {state}")
                download.fetch(folder, state, load, self.mirror)

    def run(self, title: str, jobs: Mapping[Key, FitJob]) -> dict[Key, Result]:
        """Each result is stored as it arrives, so a second run does only what is missing."""
        (self.out / "fits").mkdir(parents=True, exist_ok=True)
        distinct = {job.key: job for job in jobs.values()}
        results = {key: kept for key in distinct if (kept := self._load(key)) is not None}
        calls = [
            joblib.delayed(_call)(job, self.data.resolve())
            for key, job in distinct.items()
            if key not in results
        ]
        self.progress(len(results) / max(len(distinct), 1), title)
        for key, result in joblib.Parallel(return_as="generator_unordered", batch_size=1)(calls):
            results[key] = self._store(distinct[key], result)
            self.progress(len(results) / len(distinct), f"{title}: {len(results)}/{len(distinct)}")
        return {name: results[job.key] for name, job in jobs.items()}

    def plot(self, figure: Figure, name: str, caption: str) -> str:
        """Saves the figure beside the report, and gives the Markdown that shows it."""
        with open_output(self.out / f"{name}.png") as file:
            figure.savefig(file, format="png", dpi=110)
        return f"![{caption}]({name}.png)"

    def _load(self, key: str) -> Result | None:
        try:
            text = (self.out / "fits" / f"{key}.json").read_bytes()
            return msgspec.json.decode(text, type=_Stored).result
        except (FileNotFoundError, msgspec.DecodeError):
            # A file that an interruption cut short is a fit still to do.
            return None

    def _store(self, job: FitJob, result: Result) -> Result:
        text = msgspec.json.encode(_Stored(FORMAT_VERSION, job.name, job.settings, result))
        (self.out / "fits" / f"{job.key}.json").write_bytes(text)
        # Read back, so that a fresh result and a resumed one have the same types.
        return msgspec.json.decode(text, type=_Stored).result


def _call(job: FitJob, data: Path) -> tuple[str, Result]:
    import torch

    # The fits are small and many, so one thread each is fastest. It also makes them reproducible.
    torch.set_num_threads(1)
    return job.key, job.function(data, **job.settings)


@contextmanager
def workers(processes: int, scheduler: str | None = None) -> Iterator[None]:
    """In this context, jobs run on local processes (-1 is one for each core) or a Dask cluster."""
    if scheduler is None:
        with joblib.parallel_config("loky", n_jobs=processes):
            yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise RigwatchError("--scheduler needs Dask; install rigwatch's `cluster` extra") from None
    try:
        client: Any = Client(scheduler, timeout=SCHEDULER_TIMEOUT_S)  # type: ignore[no-untyped-call]
    except (OSError, ValueError):
        raise RigwatchError(
            f"no Dask scheduler answers at {scheduler}; start one with `dask scheduler`, "
            "and give its address like tcp://host:8786"
        ) from None
    with client:
        if not client.nthreads():
            raise RigwatchError(f"{scheduler} has no workers; start some with `dask worker`")
        with joblib.parallel_config("dask", n_jobs=-1):
            yield


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def spread(values: Sequence[float]) -> str:
    """The mean, and the standard deviation if there are several values."""
    mean = f"{np.mean(values):.1f}"
    return f"{mean} ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else mean
