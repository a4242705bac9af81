"""How much training each fit of the SSDL experiments gets. All methods get the same."""

from dataclasses import dataclass
from itertools import product

from trainer.experiments.comparison_methods import Tuning
from trainer.experiments.published import GRID, GRID_ROUNDS


@dataclass(frozen=True)
class Effort:
    passes: int
    """Epochs of each stage of a network that is trained from scratch."""
    updates: int | None
    """Batches after the first network. None trains from scratch in every round, as in the paper."""
    tunings: tuple[Tuning, ...]
    """The hyperparameter settings that each comparison method chooses from."""
    grid_layers: tuple[tuple[int, ...], ...] = tuple(GRID)
    grid_rounds: tuple[int, ...] = GRID_ROUNDS

    def describe(self) -> str:
        if self.updates is None:
            return (
                f"Every round trains a new network, {self.passes} epochs for each stage, as in "
                f"the paper. The comparison methods get {self.passes} epochs' worth of batches."
            )
        return (
            f"Every method starts from a network trained on the labelled windows, {self.passes} "
            f"epochs for each stage, and then gets {self.updates:,} more batches of 10. The "
            "paper trains a new network in every round, at many times the cost."
        )


_TUNINGS = (Tuning(0.5, 10, 0.1), Tuning(1.0, 10, 0.5), Tuning(0.25, 3, 0.5))

EFFORTS = {
    "quick": Effort(50, 150, _TUNINGS[:1], ((100,), (100, 100), (50, 50, 50)), (3, 10)),
    "reduced": Effort(100, 2000, _TUNINGS),
    "full": Effort(
        100,
        None,
        tuple(Tuning(*each) for each in product((0.25, 0.5, 1.0), (3, 10, 50), (0.1, 0.5))),
    ),
}
