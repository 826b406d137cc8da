"""How each shipped predictor is trained."""

from dataclasses import dataclass

from csrestraint.prediction.environment import EnvironmentConfig
from csrestraint.prediction.sparta import SpartaConfig


@dataclass(frozen=True)
class Recipe:
    """A network's shape and its training.

    Attributes:
        folds: member k leaves fold k out; there may be more folds than members.
        noise: each step adds up to this many Å of Gaussian noise to each coordinate.
        backbone_only: the share of structures that are also shown without their side chains.
    """

    config: SpartaConfig | EnvironmentConfig
    folds: int
    epochs: int
    learning_rate: float
    weight_decay: float
    batch_residues: int = 1400
    noise: float = 0.0
    backbone_only: float = 0.0

    @property
    def follows_paper(self) -> bool:
        """Squared errors, outlier removal, early stopping and only well-assigned residues, as in SPARTA+."""
        return isinstance(self.config, SpartaConfig)


RECIPES = {
    "sparta": Recipe(SpartaConfig(), folds=3, epochs=40, learning_rate=1e-2, weight_decay=0.02),
    "fast": Recipe(EnvironmentConfig(), folds=10, epochs=40, learning_rate=1e-2, weight_decay=0.2),
    "accurate": Recipe(EnvironmentConfig(), folds=10, epochs=40, learning_rate=1e-2, weight_decay=0.2),
}
