"""The classifier's default settings. docs/methods.md has the ablations."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """Only the ablations change these. A pair is the value with few labels, then with many."""

    hidden: tuple[int, ...] = (128, 64)
    pretraining_steps: int = 30
    """The number of batches for each layer."""
    rounds: int = 6

    shrinkage: tuple[float, float] = (0.6, 0.2)
    """How far the within-state covariance is shrunk towards a multiple of the identity."""
    nuisance_scale: tuple[float, float] = (0.15, 0.3)
    """The scale of the directions that do not separate the states' centres."""
    noise: tuple[float, float] = (1.5, 1.0)
    """The noise that is added to the network's inputs, in within-state standard deviations."""

    pool_weight: float = 2.0
    """The cap on the total weight of a state's pseudo-labels, relative to its labels."""
    ordered_pool_weight: float = 10.0
    """The same cap for pseudo-labels that were smoothed along a recording."""
    weigh_feature_groups: bool = True
    distrust_overlap: bool = True
    check_neighbours: bool = True
    use_order: bool = True
    reject_novel: bool = True
    equal_quotas: bool = False
    calibrate: bool = True
    """Whether to cross-validate the fit, for the temperature and the threshold for `unknown`."""
