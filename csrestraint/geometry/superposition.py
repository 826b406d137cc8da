"""Least-squares superposition. Points are (..., points, 3) in Å, and leading axes broadcast."""

import torch
from torch import Tensor


def superpose(moving: Tensor, fixed: Tensor, by: Tensor | slice = slice(None)) -> Tensor:
    """`moving`, turned and shifted so that its points `by` lie closest to the same points of `fixed`."""
    ours, theirs = moving[..., by, :], fixed[..., by, :]
    our_centre, their_centre = ours.mean(-2, keepdim=True), theirs.mean(-2, keepdim=True)
    # Detached: an RMSD is stationary in the rotation, and the SVD's gradient fails for symmetric shapes.
    u, _, v = torch.linalg.svd(((ours - our_centre).mT @ (theirs - their_centre)).detach().nan_to_num())
    u[..., 2] *= torch.linalg.det(u @ v).sign()[..., None]
    return (moving - our_centre) @ (u @ v) + their_centre


def rmsd(moving: Tensor, fixed: Tensor) -> Tensor:
    """(...) in Å, after superposition."""
    return (superpose(moving, fixed) - fixed).square().sum(-1).mean(-1).sqrt()
