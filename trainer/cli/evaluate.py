"""`rigwatch evaluate`."""

from contextlib import suppress
from pathlib import Path

import click

from edge.shared.files import open_output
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
)
from trainer.cli.train import check_out


@click.command()
@click.option(
    "--model",
    "name",
    metavar="FILE.onnx",
    help="A model file or a stored version.  [default: the newest]",
)
@click.option(
    "--plot",
    type=PATH,
    metavar="FILE.png",
    help="Where to draw the confusion matrix, ROC and feature space.  [default: in the workspace]",
)
@click.option(
    "--cross-validate",
    "cross_validating",
    is_flag=True,
    help="Instead, train a new model in the same way on part of the labels, and score that.",
)
@rig_option
@json_option
def evaluate(
    name: str | None, plot: Path | None, cross_validating: bool, rig_name: str | None, as_json: bool
) -> None:
    """Score a model on labelled windows that it did not learn from.

    If it was trained on all of them, the training method is cross-validated instead, and the
    output says so.
    """
    import msgspec

    from trainer.evaluation.plots import draw
    from trainer.workflows.evaluate import NothingHeldOutError, assess, cross_validate
    from trainer.workflows.push import find_model

    if plot is not None and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.ClickException(f"cannot draw {plot}; end its name in .png, .svg or .pdf")
    check_out(plot)
    rig = open_rig(rig_name)
    model, result = find_model(rig, name), None
    if not cross_validating:
        with suppress(NothingHeldOutError):
            (result,) = assess(rig, [model])
    if result is None:
        with progress_bar() as progress:
            result = cross_validate(rig, model, progress)
    assessment, scores = result.assessment, result.scores
    if plot is None:
        plot = rig.workspace.root / "plots" / f"{rig.name}-{assessment.model}.png"
        plot.parent.mkdir(mode=0o700, exist_ok=True)
    with open_output(plot) as file:
        draw(scores, result.features, result.truth).savefig(file, format=plot.suffix[1:].lower())
    if as_json:
        return echo_json({**msgspec.structs.asdict(assessment), "plot": str(plot)})

    whose = "Model" if assessment.evaluation else "A model trained like"
    say(f"{whose} {assessment.model}: {scores.accuracy:.1%} of {scores.windows:,} windows right,")
    say(f"{assessment.method}.\n")
    echo_table(
        ("state", "windows", "precision", "recall", "AUC"),
        (
            (s.state, s.windows, percent(s.precision), percent(s.recall), s.auc and f"{s.auc:.3f}")
            for s in scores.states
        ),
    )
    say("")
    names = [score.state for score in scores.states]
    echo_table(
        ("true \\ predicted", *names),
        ((state, *row) for state, row in zip(names, scores.confusion, strict=True)),
    )
    return say("\n".join(["", *assessment.warnings, f"Plots: {plot}"]))
