"""The product's one set of defaults. docs/methods.md has the ablations."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """Only the ablations change these. A pair is the value with few labels, then with many."""

    hidden: tuple[int, ...] = (128, 64)
    pretraining_steps: int = 30
    """For each layer."""
    rounds: int = 6

    shrinkage: tuple[float, float] = (0.6, 0.2)
    """Of the within-state covariance, towards a multiple of the identity."""
    nuisance_scale: tuple[float, float] = (0.15, 0.3)
    """The scale of the directions that do not separate the states' centres."""
    noise: tuple[float, float] = (1.5, 1.0)
    """Added to the network's inputs, in within-state standard deviations."""

    pool_weight: float = 2.0
    """The most that a state's pseudo-labels weigh, against 1 for its labels."""
    ordered_pool_weight: float = 10.0
    """The same, for pseudo-labels that whole segments of a recording agree on."""
    weigh_feature_groups: bool = True
    distrust_overlap: bool = True
    check_neighbours: bool = True
    use_order: bool = True
    reject_novel: bool = True
    equal_quotas: bool = False
    calibrate: bool = True
