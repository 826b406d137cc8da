"""Errors of prediction once each entry's referencing is taken out."""

import torch
from torch import Tensor

from csrestraint.training.batches import Batch

# In typical errors: where the absolute loss rounds off, and where it starts to flatten.
_CORE = 0.2
_TAIL = 3.0
OUTLIER_DEVIATIONS = 5.0


def _rounded(errors: Tensor) -> Tensor:
    return (errors.square() + _CORE**2).sqrt()


def split_offsets(errors: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """Fit a robust offset for each protein and nucleus.

    Args:
        errors: (..., residues, nuclei) in typical errors.

    Returns:
        The errors less their offset, and that offset, both (..., residues, nuclei).
    """
    weights = batch.measured
    for _ in range(6):
        offsets = batch.membership.T @ (batch.protein_sums(weights * errors) / (batch.protein_sums(weights) + 1e-9))
        weights = batch.measured / _rounded((errors - offsets).detach())
    return errors - offsets, offsets


def heavy_tailed_loss(errors: Tensor) -> Tensor:
    """The absolute error, flattened so that typing errors and misassignments pull little."""
    return _TAIL * torch.log1p(_rounded(errors) / _TAIL)


def trimmed_square_loss(errors: Tensor) -> Tensor:
    """The squared error, without the pull of outliers beyond five standard deviations."""
    return 0.5 * errors.square().clamp(max=OUTLIER_DEVIATIONS**2)


def spread_loss(errors: Tensor, sigmas: Tensor) -> Tensor:
    """Student's t likelihood with four degrees of freedom, which moves σ and not the prediction."""
    return sigmas.log() + 2.5 * torch.log1p((errors.detach() / sigmas).square() / 4)


def anchor_loss(offsets: Tensor) -> Tensor:
    """A weak pull toward the referencing of most entries, which the offsets would otherwise leave free."""
    return 0.03 * _rounded(offsets)
