"""`rigwatch diagnose`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import click
import msgspec

from firmware_protocol.errors import RigwatchError
from firmware_protocol.messages import Alert, Checkup, Verdict
from firmware_protocol.parts import PARTS, describe
from firmware_protocol.wording import alert_change_sentence, checkup_lines
from trainer.cli.files import encoding_option
from trainer.cli.shared import (
    PATH,
    echo_table,
    json_option,
    open_rig,
    rate_option,
    rig_option,
    say,
    sensor_option,
)

FACTORY = "factory"


@click.command()
@click.argument("file", type=PATH)
@click.option(
    "--model",
    "name",
    metavar="FILE.onnx",
    help=f"A model file, a stored version, or `{FACTORY}`.  [default: the newest]",
)
@click.option("--events", is_flag=True, help="Print check-ups and alerts as JSON lines.")
@rate_option
@sensor_option
@encoding_option
@rig_option
@json_option
def diagnose(
    file: Path,
    name: str | None,
    events: bool,
    rate_hz: float | None,
    sensor: str | None,
    encoding: str | None,
    rig_name: str | None,
    as_json: bool,
) -> None:
    """Run a file through a model, as the daemon would."""
    from edge.pipeline import Model
    from edge.pipeline.status import WITHOUT_BASELINE
    from trainer.recordings import stream_file
    from trainer.workflows.files import diagnose as events_of
    from trainer.workflows.push import find_model, names_file, read_model_file

    if name == FACTORY:
        model = Model.factory()
    elif name is not None and names_file(name):
        model = Model(read_model_file(Path(name)))
    else:
        model = Model(find_model(open_rig(rig_name), name))
    contents = stream_file(file, rate_hz=rate_hz, sensor=sensor, encoding=encoding)
    found = events_of(model, contents)
    if events:
        return _echo_lines(each for each in found if not isinstance(each, Verdict))
    if as_json:
        if model.card.detector and not model.card.detector.baseline:
            raise RigwatchError(f"this model can judge no window: {WITHOUT_BASELINE.detail}")
        keys = ("start", "label", "confidence", "verdict")
        verdicts = (each for each in found if isinstance(each, Verdict))
        return _echo_lines({key: getattr(each, key) for key in keys} for each in verdicts)
    _summarise(found)
    for note in contents.notes:
        say(f"Note: {note}")
    if model.card.outdated:
        say(f"Note: this model is from rigwatch 0.1, and {WITHOUT_BASELINE.detail}.")
    if contents.rate_hz is None and model.card.rate_hz:
        say(f"The file gives no rate, so the model's {model.card.rate_hz:g} Hz was assumed.")
    return None


def _echo_lines(lines: Iterator[object]) -> None:
    while some := list(islice(lines, 1000)):
        click.echo(msgspec.json.Encoder().encode_lines(some), nl=False)


def _summarise(events: Iterable[Verdict | Alert | Checkup]) -> None:
    counts, lines = Counter[str](), []
    for event in events:
        if isinstance(event, Verdict):
            counts[event.verdict] += 1
        elif isinstance(event, Alert):
            lines.append(f"At {event.changed_at:.0f} s: {alert_change_sentence(event)}")
        else:
            lines.append(f"At {event.at:.0f} s: " + "\n  ".join(checkup_lines(event)))
    rows = [
        (state, count, f"{count / counts.total():.1%}", describe(state) if state in PARTS else "")
        for state, count in counts.most_common()
    ]
    if rows:
        echo_table(("verdict", "windows", "share", ""), rows)
    for line in "\n".join(lines).splitlines():
        say(line)
