"""Rebuilds the factory model: `python -m trainer.detector.factory`, or `make factory`."""

import io
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import click
import numpy as np
import torch
from joblib import Parallel, delayed
from numpy.typing import NDArray

from edge.pipeline.model import FACTORY_FILE
from edge.shared.files import write_output
from firmware_protocol.baseline import DETECTOR_RATE_HZ, DETECTOR_WINDOW
from firmware_protocol.channels import INERTIAL, UNITS
from firmware_protocol.model_file import DETECTOR_STATES, DetectorCard, ModelCard, Thresholds
from simulator import FAMILIES
from trainer.detector import thresholds
from trainer.detector.examples import (
    NO_VARIATION,
    Examples,
    ExampleTable,
    examples_of,
    healthy_prints,
)
from trainer.detector.fitting import STEPS, fit, score
from trainer.detector.graph import FEATURE_COUNT, export_graph, with_rig_layer
from trainer.detector.network import Network, Scores
from trainer.detector.population import PrinterRecord, record_long_prints, record_printer
from trainer.detector.replay import REPLAY_FILE

FIRST_SEED = 10_000
"""Tests and benchmarks draw their printers from the seeds below this."""
PRINTERS = 240
"""Of each family, with faults. A third as many more stay healthy through longer prints."""
_HEALTHY_SEED = 20_000
_HELD_SHARE, _HEALTHY_HELD_SHARE = 1 / 15, 5 / 8
"""The shares of the two kinds that are not trained on, but set the thresholds and are replayed."""
_CALIBRATION_STRIDE = 4
"""Neighbouring windows share nearly all their context, so one in so many stands for them."""
_REPLAY_ROWS = {"motion": 500, "checkup": 400}


def population(
    record: Callable[[str, int], PrinterRecord | None],
    families: Sequence[str],
    seeds: range,
    jobs: int,
) -> Iterator[PrinterRecord]:
    tasks = (delayed(record)(family, seed) for seed in seeds for family in families)
    yield from filter(None, Parallel(jobs, return_as="generator")(tasks))


def examples_from(records: Iterable[PrinterRecord]) -> Examples:
    return Examples.join([examples_of(record, number) for number, record in enumerate(records)])


@torch.no_grad()
def calibrate(
    network: Network, records: Sequence[PrinterRecord], examples: Examples
) -> DetectorCard:
    """Thresholds for the stated false-alarm rates, on printers that the network has not seen."""
    levels, hours = [], 0.0
    for number, record in enumerate(records):
        for table, seconds in healthy_prints(record, number):
            some = table[torch.arange(0, len(table), _CALIBRATION_STRIDE)]
            log_odds = _log_odds(_score(network, some, examples)).repeat(_CALIBRATION_STRIDE)
            levels.append(thresholds.alert_level(log_odds))
            hours += seconds / 3600
    healthy = examples.checkups[examples.checkups.severity.sum(dim=1) == 0]
    checkups = _log_odds(_score(network, healthy, examples)).tolist()
    return DetectorCard(
        print_threshold=thresholds.exceeded(levels, hours / thresholds.HOURS_PER_FALSE_ALERT),
        checkup_threshold=thresholds.exceeded(
            checkups, len(checkups) / thresholds.CHECKUPS_PER_FALSE_ALERT
        ),
    )


def model_file(network: Network, detector: DetectorCard) -> bytes:
    card = ModelCard(
        states=DETECTOR_STATES,
        channels=INERTIAL,
        units=tuple(UNITS[name] for name in INERTIAL),
        window=DETECTOR_WINDOW,
        rate_hz=DETECTOR_RATE_HZ,
        thresholds=Thresholds(unknown_below=0.0),
        detector=detector,
    )
    nothing = np.zeros((FEATURE_COUNT, len(DETECTOR_STATES)), np.float32)
    return with_rig_layer(export_graph(network), card, nothing, nothing)


@torch.no_grad()
def replay_file(network: Network, examples: Examples) -> bytes:
    """The examples that `rig_layer` replays. Half of the printers give those for tests."""
    generator = torch.Generator().manual_seed(0)
    arrays: dict[str, NDArray[np.generic]] = {}
    for kind, table in (("motion", examples.contexts), ("checkup", examples.checkups)):
        single = (table.severity > 0).sum(dim=1) <= 1
        for half, name in enumerate((kind, f"{kind}_test")):
            rows = torch.nonzero(single & (table.printer % 2 == half))[:, 0]
            chosen = table[
                rows[torch.randperm(len(rows), generator=generator)[: _REPLAY_ROWS[kind]]]
            ]
            scores = _score(network, chosen, examples)
            ones = torch.ones(len(chosen), 1)
            inputs = torch.cat(
                [scores.code.flatten(1), scores.change.flatten(1), ones, scores.logits], 1
            )
            # Rounded so that the file compresses; the features are of the order of 1.
            arrays[name] = ((inputs * 16).round() / 16).half().numpy()
            classes = (1 + chosen.severity.argmax(dim=1)) * (chosen.severity.amax(dim=1) > 0)
            arrays[f"{name}_classes"] = classes.numpy()
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def _score(network: Network, table: ExampleTable, examples: Examples) -> Scores:
    generator = torch.Generator().manual_seed(0)
    return score(network, table, examples.baselines, generator, NO_VARIATION)


def _log_odds(scores: Scores) -> NDArray[np.float32]:
    return (scores.logits[:, 1:].logsumexp(dim=1) - scores.logits[:, 0]).numpy()


@click.command()
@click.option(
    "--without", type=click.Choice(list(FAMILIES)), multiple=True, help="Leave a family out."
)
@click.option("--printers", default=PRINTERS, show_default=True, help="Of each family.")
@click.option("--steps", default=STEPS, show_default=True)
@click.option("--jobs", default=2, show_default=True, help="Cores to use.")
@click.option("--out", type=Path, help="Write the model here, and leave the installed one alone.")
def main(without: tuple[str, ...], printers: int, steps: int, jobs: int, out: Path | None) -> None:
    """Simulate the population, train the network on it, and set its thresholds."""
    families = [family for family in FAMILIES if family not in without]
    faulty = range(FIRST_SEED, FIRST_SEED + printers)
    healthy = range(_HEALTHY_SEED, _HEALTHY_SEED + printers // 3)
    spared = math.ceil(_HELD_SHARE * len(faulty))
    healthy_spared = math.ceil(_HEALTHY_HELD_SHARE * len(healthy))

    def simulate(with_faults: range, without_faults: range) -> Iterator[PrinterRecord]:
        yield from population(record_printer, families, with_faults, jobs)
        yield from population(record_long_prints, families, without_faults, jobs)

    click.echo(f"Simulating {(len(faulty) + len(healthy)) * len(families)} printers")
    records = list(simulate(faulty[:spared], healthy[:healthy_spared]))
    held = examples_from(records)
    examples = examples_from(simulate(faulty[spared:], healthy[healthy_spared:]))
    click.echo(
        f"Training on {len(examples.checkups)} check-ups and {len(examples.contexts)} contexts"
    )
    torch.set_num_threads(jobs)
    network = fit(examples, steps=steps)
    detector = calibrate(network, records, held)
    write_output(out or FACTORY_FILE, model_file(network, detector))
    if out is None:
        write_output(
            REPLAY_FILE, replay_file(network, examples_from(records[: spared * len(families)]))
        )
    click.echo(f"Wrote {out or FACTORY_FILE}: {detector}")


if __name__ == "__main__":
    main()
