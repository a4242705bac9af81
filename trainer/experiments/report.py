"""Joins the experiments' sections into one report."""

from collections.abc import Sequence
from pathlib import Path

from edge.shared.files import write_output
from firmware_protocol.errors import RigwatchError
from trainer.experiments import ssdl, transfer
from trainer.experiments.study import Study

_TITLE = "# The papers, reproduced"


def write_report(study: Study, parts: Sequence[str] = (), datasets: Sequence[str] = ()) -> Path:
    """By default every part, each on its paper's data sets. It is saved after each part."""
    path = study.out / "report.md"
    if path.exists() and not path.read_bytes().startswith(_TITLE.encode()):
        raise RigwatchError(f"{path} is not a report of this command; give another --out")
    chosen = {
        name: [dataset for dataset in shown if not datasets or dataset in datasets]
        for name, (_, shown) in ssdl.SECTIONS.items()
        if not parts or name in parts
    }
    for name in parts:
        if name in chosen and not chosen[name]:
            those = " and ".join(ssdl.SECTIONS[name][1])
            raise RigwatchError(f"the paper shows `{name}` for {those} only; change --dataset")
    seeds = len(study.seeds)
    text = [_TITLE, f"Budget: {study.budget}. Seeds: {seeds}."]
    if seeds > 1:
        text[-1] += " Figures are their mean ± standard deviation."
    if chosen:
        text.append(ssdl.preface(study))

    def add(*sections: str) -> None:
        text.extend(sections)
        write_output(path, ("\n\n".join(text) + "\n").encode())

    study.out.mkdir(parents=True, exist_ok=True)
    for name, shown in chosen.items():
        if shown:
            add(*ssdl.SECTIONS[name][0](study, shown))
    if "transfer" in parts or not (parts or datasets):
        add(transfer.report(study))
    return path
