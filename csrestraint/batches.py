"""Score many unrelated conformers of one topology, without gradients."""

import torch
from torch import Tensor

from csrestraint.chi_square import Misfit
from csrestraint.devices import BatchSplitter
from csrestraint.prediction.predictor import Prediction
from csrestraint.restraint import ShiftRestraint


class BatchScorer:
    """`restraint.compare` for any number of conformers, in batches that shrink when memory runs out.

    Args:
        expected_conformers: about how many the whole job has.
    """

    def __init__(self, restraint: ShiftRestraint, expected_conformers: int) -> None:
        self.restraint, self.expected_conformers = restraint, expected_conformers
        self._splitter = BatchSplitter(len(restraint.topology.residues), restraint.score.weights.device)

    @property
    def batch_size(self) -> int:
        """How many conformers are computed at once."""
        return self._splitter.size

    @torch.no_grad()
    def __call__(self, coords: Tensor) -> tuple[Prediction, Misfit]:
        """Compare coords (conformers, atoms, 3) in Å. The results are in the restraint's dtype and on its device."""
        shift, sigma, *misfit = self._splitter.run(self._compare, coords)
        return Prediction(shift, sigma), Misfit(*misfit)

    def _compare(self, batch: Tensor) -> tuple[Tensor, ...]:
        prediction, misfit = self.restraint.compare(batch)
        return *prediction, *misfit
