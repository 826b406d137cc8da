"""Vector arithmetic that stays finite when atoms overlap.

Throughout `geometry` and `prediction`, x, y and z lie on the first axis: `(3, ..., atoms)`.
A trailing axis of 3 would defeat vectorisation.
"""

import torch
from torch import Tensor

# Added to squared lengths, in Å², so that a zero vector has a direction of zero and a finite gradient.
_SOFTENING = 1e-6


def dot(a: Tensor, b: Tensor) -> Tensor:
    """(3, ...), (3, ...) -> (...)."""
    return (a * b).sum(0)


def cross(a: Tensor, b: Tensor) -> Tensor:
    """(3, ...), (3, ...) -> (3, ...)."""
    return torch.linalg.cross(a, b, dim=0)


def length(vector: Tensor) -> Tensor:
    """(3, ...) -> (...)."""
    return (dot(vector, vector) + _SOFTENING).sqrt()


def unit(vector: Tensor) -> Tensor:
    """(3, ...) -> (3, ...), of length one."""
    return vector * (dot(vector, vector) + _SOFTENING).rsqrt()


def fade(value: Tensor, start: float, end: float) -> Tensor:
    """One up to `start` and zero from `end` on, with a continuous slope."""
    left = ((value - end) * (1 / (start - end))).clamp(0, 1)
    return left * left * (3 - 2 * left)


def take(values: Tensor, index: Tensor) -> Tensor:
    """Pick along the last axis, alike in every conformer: (..., points), (*picks) -> (..., *picks)."""
    # Several times quicker than `index_select` along this axis, compiled or not.
    return values.gather(-1, index.flatten().expand(*values.shape[:-1], -1)).unflatten(-1, index.shape)


def gather_partners(values: Tensor, index: Tensor) -> Tensor:
    """(channels, ..., partners), (..., centres, slots) -> (channels, ..., centres, slots)."""
    flat = index.flatten(-2).expand(values.shape[0], *index.shape[:-2], -1)
    return values.gather(-1, flat).unflatten(-1, index.shape[-2:])
