"""`rigwatch status`."""

from typing import TYPE_CHECKING

import click

from trainer.cli.shared import (
    Duration,
    echo_json,
    echo_table,
    json_option,
    open_workspace,
    percent,
    rig_option,
    say,
    when,
)

if TYPE_CHECKING:
    from trainer.store.workspace import Rig
    from trainer.workflows.status import RigStatus


@click.command()
@click.option("--recordings", is_flag=True, help="List the rig's recordings.")
@click.option("--models", is_flag=True, help="List the rig's models and retraining's decisions.")
@click.option("--prints", is_flag=True, help="List the rig's prints, newest first.")
@click.option("--ready", is_flag=True, help="Exit 0 only if it is safe to print; else 1, and why.")
@click.option(
    "--max-age",
    type=Duration(365 * 86400),
    help="With --ready: the greatest age of the health score to accept, such as 24h.",
)
@rig_option
@json_option
def status(
    recordings: bool,
    models: bool,
    prints: bool,
    ready: bool,
    max_age: float | None,
    rig_name: str | None,
    as_json: bool,
) -> None:
    """Show each rig's state, alerts, samples and model."""
    from trainer.workflows.status import reason_not_to_print, refresh, rig_status, warnings

    workspace = open_workspace()
    if recordings + models + prints + ready > 1:
        raise click.UsageError("give only one of --recordings, --models, --prints and --ready")
    if max_age is not None and not ready:
        raise click.UsageError("--max-age goes with --ready")
    if recordings or models or prints:
        show = _recordings if recordings else _models if models else _prints
        return show(workspace.rig(rig_name), as_json)
    rigs = [workspace.rig(rig_name)] if rig_name or ready else workspace.rigs()
    unreachable = refresh(workspace, rigs)
    notes = unreachable + warnings(workspace)
    statuses = [rig_status(rig) for rig in rigs]
    if ready:
        name = statuses[0].name
        reason = unreachable[0] if unreachable else reason_not_to_print(statuses[0], max_age)
        if as_json:
            echo_json({"rig": name, "ready": reason is None, "reason": reason})
        else:
            say(f"{name}: not ready: {reason}" if reason else f"{name}: ready")
        raise click.exceptions.Exit(1 if reason else 0)
    if as_json:
        return echo_json({"rigs": statuses, "warnings": notes})
    for each in statuses:
        say("\n  ".join(_lines(each)))
    for note in notes:
        say(f"Warning: {note}", err=True)
    return None


def _lines(rig: "RigStatus") -> list[str]:
    from edge.shared.prints import describe
    from edge.shared.report import alert_line, health_lines, state_lines

    reported = rig.reported
    if rig.online and reported:
        lines = state_lines(rig.name, reported)
    else:
        contact = f"last heard {when(rig.heard_at)}" if rig.heard_at else "never heard from"
        lines = [f"{rig.name}: {rig.state}, {contact}"]
    lines += [f"alert: {alert_line(alert)}" for alert in rig.alerts]
    if reported and reported.disk:
        lines.append(f"disk: {reported.disk}")
    if reported:
        lines += health_lines(reported, rig.score_age_s)
    if rig.last_print:
        lines.append(f"print: {describe(rig.last_print)}")
    lines.append(f"model: {rig.model or ('factory' if reported else 'not known')}")
    if rig.push and rig.push.status != "accepted":
        lines.append(f"push: {rig.push.version} {rig.push.status} {rig.push.reason}".rstrip())
    if rig.retraining:
        outcome = "pushed" if rig.retraining.promoted else "not pushed"
        lines.append(f"retraining: {when(rig.retraining.at)}, {outcome}: {rig.retraining.reason}")
    lines.append(f"samples: {rig.samples:,} in {rig.recordings:,} recordings")
    if reported and (reported.spooled_samples or reported.lost_samples):
        lines[-1] += (
            f"; on the Pi {reported.spooled_samples:,} wait, {reported.lost_samples:,} lost"
        )
    lines.append(f"labelled: {_counts(rig.labelled) or 'nothing'}")
    return lines


def _counts(labelled: dict[str, int]) -> str:
    return ", ".join(f"{state} {count:,}" for state, count in labelled.items())


def _recordings(rig: "Rig", as_json: bool) -> None:
    from trainer.workflows.status import recording_statuses

    found = recording_statuses(rig)
    if as_json:
        return echo_json(found)
    return echo_table(
        ("recording", "began", "samples", "Hz", "file", "labelled"),
        (
            (
                each.recording.id,
                when(each.recording.began_at),
                f"{each.samples:,}",
                each.recording.rate_hz and f"{each.recording.rate_hz:g}",
                each.recording.file,
                _counts(each.labelled) or None,
            )
            for each in found
        ),
    )


def _prints(rig: "Rig", as_json: bool) -> None:
    from edge.shared.prints import listing

    found = rig.journal.prints()
    if as_json:
        return echo_json(found)
    return say(listing(found))


def _models(rig: "Rig", as_json: bool) -> None:
    models, decisions = rig.models.all(), rig.models.decisions()
    if as_json:
        return echo_json({"models": models, "pushes": rig.models.pushes(), "decisions": decisions})
    if not models:
        return say("No model yet. `rigwatch train` makes one.")
    running = rig.journal.reported_model()
    echo_table(
        ("model", "made", "by", "held out", "states", ""),
        (
            (
                model.version,
                when(model.at),
                model.origin,
                percent(model.report.get("accuracy")),
                ", ".join(model.report.get("states", ())) or None,
                "running" if model.version == running else "",
            )
            for model in models
        ),
    )
    for decision in decisions[:10]:
        outcome = f"pushed {decision.candidate}" if decision.promoted else "pushed nothing"
        say(f"{when(decision.at)}: retraining {outcome}: {decision.reason}")
    return None
