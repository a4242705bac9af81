"""`rigwatch reproduce`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trainer.cli.shared import PATH, echo_json, json_option, progress_bar, say

if TYPE_CHECKING:
    from trainer.experiments.study import Budget

PARTS = ("table6", "ablations", "curves", "labels", "grid", "transfer")
DATASETS = tuple(f"{kind}{number}" for kind in ("bd", "pd") for number in range(1, 5))
_SEEDS = {"quick": 1, "reduced": 2, "full": 5}


def _default_data() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rigwatch"


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--quick", is_flag=True, help="Get rough results in a few minutes.")
@click.option("--full", is_flag=True, help="Use the papers' own settings, which take days of CPU.")
@click.option(
    "--seeds",
    type=click.IntRange(1, 100),
    help="Repeats of each fit.  [default: 2; 1 if quick; 5 if full]",
)
@click.option(
    "--dataset",
    "datasets",
    multiple=True,
    type=click.Choice(DATASETS, case_sensitive=False),
    help="Only this data set of the SSDL paper; repeat it for several.",
)
@click.option(
    "--out", type=PATH, default="reproduction", show_default=True, help="The report's folder."
)
@click.option(
    "--data",
    type=PATH,
    envvar="RIGWATCH_DATA",
    default=_default_data,
    help="The folder with cwru/ in it; missing files are downloaded.  "
    "[default: $RIGWATCH_DATA or ~/.cache/rigwatch]",
)
@click.option("--mirror", metavar="URL", help="Download from here, not from Case Western Reserve.")
@click.option(
    "--jobs", type=click.IntRange(1, 1024), help="How many processes.  [default: one for each core]"
)
@click.option("--scheduler", metavar="ADDRESS", help="Run the fits on this Dask cluster instead.")
@json_option
def reproduce(
    parts: tuple[str, ...],
    quick: bool,
    full: bool,
    seeds: int | None,
    datasets: tuple[str, ...],
    out: Path,
    data: Path,
    mirror: str | None,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Run the two papers' experiments, and write their tables and plots.

    With no part named, it runs them all, at a reduced budget that takes about half an hour of one
    core. Finished fits are kept, so the same command resumes after an interruption.
    """
    if quick and full:
        raise click.UsageError("give --quick or --full, not both")
    from trainer.experiments.download import CWRU_URL
    from trainer.experiments.report import write_report
    from trainer.experiments.study import Study, workers

    budget: Budget = "quick" if quick else "full" if full else "reduced"
    seeds = seeds or _SEEDS[budget]
    with workers(jobs or -1, scheduler), progress_bar() as progress:
        study = Study(data, out, budget, range(seeds), mirror or CWRU_URL, progress)
        path = write_report(study, parts, datasets)
    if as_json:
        facts = {"budget": budget, "seeds": seeds}
        return echo_json({"report": str(path), "fits": str(out / "fits"), **facts})
    return say(f"{path.read_text(encoding='utf-8')}\nWrote {path} and its plots.")
