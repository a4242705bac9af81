"""A simulated printer's recordings as training examples, and random batches of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import combinations

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from edge.pipeline.motion import STILL_FACTOR, excitation_level
from edge.pipeline.windows import for_detector, whole_windows
from firmware_protocol.baseline import (
    DETECTOR_RATE_HZ,
    DETECTOR_WINDOW,
    SWEEP_BANDS,
    USUAL_RESONANCE_HZ,
    Measurement,
    mean_sweeps,
)
from firmware_protocol.channels import INERTIAL, Counts, to_units
from firmware_protocol.parts import COMPONENTS, PARTS, component_index
from trainer.detector.frontend import MEMORY_WINDOWS, RunningContext, WindowSpectra, mean_spectra
from trainer.detector.network import Motion, Sweeps
from trainer.detector.population import HEALTHY_S, Faults, PrinterRecord

_SUBSETS = [chosen for size in (2, 1, 3) for chosen in combinations(range(3), size)]
"""Of a printer's three healthy check-ups: the baselines that it could have."""
_SUBSET_SHARES = torch.tensor([{1: 0.06, 2: 0.24, 3: 0.1}[len(chosen)] for chosen in _SUBSETS])
_FEWEST_WINDOWS = 8
"""An example has at least this many windows of its own state in its context."""

_spectra_of, _context_of = WindowSpectra(), RunningContext()


@dataclass(frozen=True)
class ExampleTable:
    """Rows of examples or of baselines."""

    sums: Tensor
    """(rows, 2, columns): the recent and the earlier context."""
    severity: Tensor
    """(rows, 10): of each belt and rod, and of any other fault."""
    printer: Tensor
    allowed: Tensor
    """(rows, baselines): the chance of each of its printer's baselines."""
    sweeps: Tensor
    resonance: Tensor
    """These two are NaN for a check-up with no sweeps, and empty in a table of running contexts."""

    def __len__(self) -> int:
        return len(self.sums)

    def __getitem__(self, rows: Tensor) -> "ExampleTable":
        return ExampleTable(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def join(cls, tables: Sequence["ExampleTable"]) -> "ExampleTable":
        return cls(*(torch.cat([getattr(t, field.name) for t in tables]) for field in fields(cls)))


@dataclass(frozen=True)
class Examples:
    baselines: ExampleTable
    checkups: ExampleTable
    contexts: ExampleTable

    @classmethod
    def join(cls, parts: Sequence["Examples"]) -> "Examples":
        """The printers' numbers must count from zero in this order."""
        return cls(
            *(ExampleTable.join([getattr(p, field.name) for p in parts]) for field in fields(cls))
        )


def examples_of(record: PrinterRecord, number: int) -> Examples:
    rng = np.random.default_rng(number)
    healthy = [each.measurement for each in record.baseline]
    baselines = [_measured([healthy[n] for n in chosen], {}, number) for chosen in _SUBSETS]
    checkups: list[ExampleTable] = []
    contexts: list[ExampleTable] = []
    for place, checkup in enumerate(record.baseline + record.checkups):
        others = _SUBSET_SHARES * torch.tensor([place not in chosen for chosen in _SUBSETS])
        checkups.append(_measured([checkup.measurement], checkup.faults, number, others))
        spectra, _ = moving_spectra(checkup.counts, checkup.measurement)
        contexts += _sample(spectra, 0, len(spectra), 2, checkup.faults, number, rng, None, others)
    before = None
    for run in record.prints[::-1]:
        spectra, starts = moving_spectra(run.counts, run.oriented_by)
        healthy_s = HEALTHY_S if run.faults else np.inf
        onset = int(np.searchsorted(starts + DETECTOR_WINDOW, healthy_s * DETECTOR_RATE_HZ))
        # Another run's context stands for the start G-code, or for a long print's earlier layers.
        earlier = before if rng.random() < 0.4 else None
        contexts += _sample(spectra, 0, onset, 1 + onset // 15, {}, number, rng, earlier)
        contexts += _sample(spectra, onset, len(spectra), 6, run.faults, number, rng, earlier)
        contexts += _sample(spectra[onset:], 0, len(spectra) - onset, 4, run.faults, number, rng)
        late = int(rng.integers(onset + 1))
        contexts += _sample(spectra[late:onset], 0, onset - late, 4, {}, number, rng)
        before = contexts_of(spectra[:onset])[-1] if onset else None
    return Examples(
        ExampleTable.join(baselines), ExampleTable.join(checkups), ExampleTable.join(contexts)
    )


def healthy_prints(record: PrinterRecord, number: int) -> Iterator[tuple[ExampleTable, float]]:
    """The context after every window of each healthy stretch, and its length in seconds."""
    for run in record.prints:
        counts = run.counts[: round(HEALTHY_S * DETECTOR_RATE_HZ) if run.faults else None]
        spectra, _ = moving_spectra(counts, run.oriented_by)
        if len(spectra):
            first_two = torch.eye(len(_SUBSETS))[0]
            yield (
                _contexts(contexts_of(spectra), {}, number, first_two),
                len(counts) / DETECTOR_RATE_HZ,
            )


def moving_spectra(counts: Counts, oriented_by: Measurement) -> tuple[Tensor, np.ndarray]:
    """Of the windows that the pipeline would judge, with their first samples' numbers."""
    windows = whole_windows(to_units(counts, INERTIAL), DETECTOR_WINDOW)
    moving = excitation_level(windows[:, :, :3]) >= STILL_FACTOR * oriented_by.rest_g
    turned = windows[moving].reshape(-1, 3) @ np.transpose(oriented_by.mounting.axes)
    turned = for_detector(turned.reshape(-1, DETECTOR_WINDOW, 6))
    return _spectra_of(torch.from_numpy(turned)), np.flatnonzero(moving) * DETECTOR_WINDOW


def contexts_of(spectra: Tensor, before: Tensor | None = None) -> Tensor:
    start = spectra.new_zeros(2, spectra.shape[1]) if before is None else before
    return _context_of.forward(spectra, start).transpose(0, 1)


def severities(faults: Faults) -> Tensor:
    row = torch.zeros(len(COMPONENTS) + 1)
    for name, severity in faults.items():
        row[component_index(name) if name in PARTS else -1] += max(severity, 0)
    return row


def _sample(
    spectra: Tensor,
    first: int,
    stop: int,
    count: int,
    faults: Faults,
    printer: int,
    rng: Generator,
    before: Tensor | None = None,
    allowed: Tensor = _SUBSET_SHARES,
) -> Iterator[ExampleTable]:
    """The contexts after some of the windows from `first` up to `stop`."""
    if stop - first <= _FEWEST_WINDOWS:
        return
    spread = (np.arange(count) + rng.random(count)) / count
    rows = (first + _FEWEST_WINDOWS + spread * (stop - first - _FEWEST_WINDOWS)).astype(int)
    yield _contexts(contexts_of(spectra[:stop], before)[rows], faults, printer, allowed)


def _contexts(sums: Tensor, faults: Faults, printer: int, allowed: Tensor) -> ExampleTable:
    count, nothing = len(sums), torch.empty(len(sums), 0)
    severity, printers = severities(faults).expand(count, -1), torch.full((count,), printer)
    return ExampleTable(sums, severity, printers, allowed.expand(count, -1), nothing, nothing)


def _measured(
    measurements: list[Measurement], faults: Faults, printer: int, allowed: Tensor = _SUBSET_SHARES
) -> ExampleTable:
    sums = _spectra_of(torch.from_numpy(np.concatenate([m.strokes for m in measurements]))).sum(0)
    missing = np.full((3, SWEEP_BANDS, 36), np.nan), np.full((3, 3), np.nan)
    spectra, logs = mean_sweeps(tuple(measurements)) or missing
    return ExampleTable(
        sums.expand(1, 2, -1),
        severities(faults)[None],
        torch.tensor([printer]),
        allowed[None],
        torch.tensor(spectra[None]).float(),
        torch.tensor(logs[None]).float(),
    )


@dataclass(frozen=True)
class Variation:
    """The chances of what is done to an example, so that one network serves every rig."""

    no_gyro: float = 0.06
    no_baseline: float = 0.06
    no_sweeps: float = 0.06
    turned: float = 0.03
    """A healthy printer whose sensor was turned on the platform since its last check-up."""
    gain_spread: float = 0.25
    """Of the log gain of each channel group, for what no simulated printer happens to have."""


NO_VARIATION = Variation(0, 0, 0, 0, 0)


def inputs_of(
    table: ExampleTable, baselines: ExampleTable, generator: torch.Generator, variation: Variation
) -> tuple[Motion, Sweeps | None, Tensor]:
    """The network's inputs, with a baseline drawn for each row, and which rows have sweeps."""
    whole = table.sweeps.shape[1] > 0

    def happens(chance: float) -> Tensor:
        return torch.rand(len(table), generator=generator) < chance

    subsets = torch.multinomial(table.allowed, 1, generator=generator)[:, 0]
    baseline = baselines[table.printer * len(_SUBSETS) + subsets]
    own = happens(variation.no_baseline * whole)
    has_gyro = ~happens(variation.no_gyro)
    spread = variation.gain_spread * torch.tensor([0.3, 0.6, 1.0, 1.0])
    gains = (torch.randn(len(table), 4, generator=generator) * spread).exp()[:, [0, 0, 1, 2, 2, 3]]
    gains[:, 3:] *= has_gyro[:, None]
    scale = (gains[:, :, None] * gains[:, None, :]).flatten(1)

    def paired(now: Tensor, then: Tensor) -> Tensor:
        return torch.stack([now, torch.where(own.view(-1, *[1] * (now.ndim - 1)), now, then)], 1)

    spectra = mean_spectra(table.sums)
    if not whole:
        turned = happens(variation.turned) & (table.severity.sum(dim=1) == 0)
        spectra[turned] = _turn(spectra[turned], generator)
    reference = paired(spectra[:, 0], mean_spectra(baseline.sums[:, 0]))[:, 1]
    resonance = (
        paired(table.resonance, baseline.resonance) if whole else baseline.resonance[:, None]
    )
    swept = ~resonance.isnan().flatten(1).any(dim=1) & ~happens(variation.no_sweeps)
    log_hz = torch.where(swept, resonance[:, -1, :, 0].mean(dim=1), np.log(USUAL_RESONANCE_HZ))
    fill = torch.ones(len(table)) if whole else table.sums[:, 0, -1] / MEMORY_WINDOWS[0]
    setting = torch.stack([torch.full_like(fill, whole), ~own, has_gyro, fill, log_hz], dim=1)
    spectra = spectra * scale[:, None, None]
    motion = Motion(spectra[:, 0], spectra[:, 1], reference * scale[:, None], setting)
    if not whole:
        return motion, None, torch.zeros_like(swept)
    sweeps = paired(table.sweeps, baseline.sweeps) * scale[:, None, None, None]
    return motion, Sweeps(sweeps.nan_to_num(), resonance.nan_to_num()), swept


def _turn(spectra: Tensor, generator: torch.Generator) -> Tensor:
    angle = torch.rand(len(spectra), generator=generator) * 2 * np.pi
    turn = torch.eye(6).repeat(len(spectra), 1, 1)
    for x in (0, 3):
        turn[:, x, x] = turn[:, x + 1, x + 1] = angle.cos()
        turn[:, x, x + 1], turn[:, x + 1, x] = -angle.sin(), angle.sin()
    turn = turn[:, None, None]
    return (turn @ torch.unflatten(spectra, -1, (6, 6)) @ turn.transpose(-1, -2)).flatten(-2)
