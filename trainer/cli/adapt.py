"""`rigwatch adapt`."""

from pathlib import Path

import click

from edge.shared.files import write_output
from trainer.cli.shared import (
    PATH,
    echo_json,
    echo_table,
    json_option,
    open_rig,
    progress_bar,
    rig_option,
    say,
    seed_option,
)
from trainer.cli.train import check_out, echo_model


@click.command()
@click.argument("recordings", nargs=-1)
@click.option("--from", "source_name", metavar="RIG", help="The labelled rig, if it is another.")
@click.option(
    "--method",
    type=click.Choice(["match", "paper"]),
    default="match",
    show_default=True,
    help="How to adapt without check-ups. `paper` is EEMD-TCA-SVM, which needs every state in the "
    "new recordings.",
)
@click.option(
    "--features",
    type=click.Choice(["spectra", "eemd", "both"]),
    help="The features by which old and new recordings are compared when there are no check-ups.  "
    "[default: the method's own]",
)
@click.option(
    "--window",
    type=click.IntRange(8, 2**14),
    metavar="N",
    help="Samples in each window.  [default: as in the labelled rig's newest model, or 45]",
)
@seed_option
@click.option("--out", type=PATH, metavar="FILE.onnx", help="Also write the model to this file.")
@rig_option
@json_option
def adapt(
    recordings: tuple[str, ...],
    source_name: str | None,
    method: str,
    features: str | None,
    window: int | None,
    seed: int,
    out: Path | None,
    rig_name: str | None,
    as_json: bool,
) -> None:
    """Make a model for a new speed or a new printer, with no new labels.

    RECORDINGS are from the new condition, named by id or by imported file. The default is all
    that the rig recorded after its last label, or with --from, all that it ever recorded.
    """
    from trainer.workflows.adapt import adapt as adapt_model

    rig = open_rig(rig_name)
    source = rig if source_name is None else rig.workspace.rig(source_name)
    check_out(out)
    with progress_bar() as progress:
        model = adapt_model(
            source,
            rig,
            recordings,
            window=window,
            method=method,
            features=features,
            seed=seed,
            progress=progress,
        )
    if out is not None:
        write_output(out, rig.models.file(model.version))
    if as_json:
        return echo_json(model)
    names = {each.id: each.file or each.id[:12] for each in rig.samples.recordings()}
    echo_table(
        ("new recording", "samples", "inferred state"),
        (
            (names[found["recording"]], found["samples"], found["state"] or "(not sure)")
            for found in model.report["findings"]
        ),
    )
    say("")
    echo_model(model)
    return say(f"Written to {out}." if out else "If those findings are right, `rigwatch push` it.")
