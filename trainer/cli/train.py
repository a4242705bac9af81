"""`rigwatch train`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge.shared.files import write_output
from trainer.cli.shared import (
    PATH,
    echo_json,
    echo_table,
    json_option,
    open_rig,
    percent,
    progress_bar,
    rig_option,
    say,
    seed_option,
)

if TYPE_CHECKING:
    from trainer.store.models import StoredModel


@click.command()
@click.option(
    "--window",
    type=click.IntRange(8, 2**14),
    metavar="N",
    help="Samples in each window.  [default: 45]",
)
@seed_option
@click.option("--out", type=PATH, metavar="FILE.onnx", help="Also write the model to this file.")
@click.option(
    "--if-better",
    is_flag=True,
    help="For scheduled runs: queue a push if the new model is no worse than the running one.",
)
@rig_option
@json_option
def train(
    window: int | None,
    seed: int,
    out: Path | None,
    if_better: bool,
    rig_name: str | None,
    as_json: bool,
) -> None:
    """Train a model on a rig's labelled and unlabelled samples."""
    from trainer.workflows.retrain import retrain
    from trainer.workflows.train import DEFAULT_WINDOW
    from trainer.workflows.train import train as train_model

    if if_better and (window or out):
        raise click.UsageError("--if-better keeps the running model's window, and has no --out")
    check_out(out)
    rig = open_rig(rig_name)
    if if_better:
        with progress_bar() as progress:
            decision = retrain(rig, seed=seed, progress=progress)
        if as_json:
            return echo_json(decision)
        queued = f"Queued model {decision.candidate} for `rigwatch serve` to deliver"
        outcome = queued if decision.promoted else "No new model"
        return say(f"{outcome}: {decision.reason}.")
    with progress_bar() as progress:
        model = train_model(rig, window=window or DEFAULT_WINDOW, seed=seed, progress=progress)
    if out is not None:
        write_output(out, rig.models.file(model.version))
    if as_json:
        return echo_json(model)
    echo_model(model)
    return say(f"Written to {out}." if out else "`rigwatch push` sends it to the rig.")


def check_out(out: Path | None) -> None:
    """Check the output path before the slow work begins, so that none of it is wasted."""
    if out is not None and (out.is_dir() or not out.parent.is_dir()):
        raise click.ClickException(f"cannot write {out}; give a file in a folder that exists")


def echo_model(model: "StoredModel") -> None:
    report = model.report
    say(f"Model {model.version}, from {report['unlabelled_windows']:,} unlabelled windows and:")
    echo_table(
        ("state", "labelled windows", "right when held out"),
        (
            (state, count, percent(report["accuracy_by_state"].get(state)))
            for state, count in report["labelled_windows"].items()
        ),
    )
    for line in (report["validated"], *report["notes"]):
        say(line)
