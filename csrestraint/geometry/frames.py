"""Local frames, which make directions independent of how the molecule is turned."""

import torch
from torch import Tensor

from csrestraint.geometry.vectors import cross, unit


def local_frames(axis: Tensor, in_plane: Tensor) -> Tensor:
    """(3, 3, ...) xyz of three orthonormal axes: along `axis` (3, ...), toward `in_plane`, and normal."""
    first, third = unit(axis), unit(cross(axis, in_plane))
    return torch.stack([first, cross(third, first), third], 1)


def in_frames(frames: Tensor, vectors: Tensor) -> Tensor:
    """Express vectors (3, ..., slots) in frames (3, 3, ...) -> (3, ..., slots)."""
    x, y, z = vectors
    along_x, along_y, along_z = frames.unsqueeze(-1)
    return along_x * x + along_y * y + along_z * z
