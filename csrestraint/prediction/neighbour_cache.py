"""Neighbour lists that are kept from step to step."""

import torch
from torch import Tensor

from csrestraint.geometry.neighbours import Neighbours
from csrestraint.geometry.vectors import dot
from csrestraint.prediction.network import Features
from csrestraint.prediction.sites import Placement


class NeighbourCache:
    """Lists with a skin, in Å. Every term fades to zero at its cutoff, so a result does not depend on their age.

    Attributes:
        points: (3, conformers, points) where the points were when the lists were made; None before that.
    """

    def __init__(self, skin: float) -> None:
        self.skin = skin
        self.points: Tensor | None = None
        self.lists: list[Neighbours] = []

    def holds(self, conformers: int) -> bool:
        return self.points is not None and self.points.shape[1] == conformers

    def is_stale(self, drift: Tensor) -> bool:
        """Whether a pair could have crossed the skin, given `largest_drift`."""
        return not drift.item() <= (self.skin / 2) ** 2

    def rebuild(self, features: Features, placement: Placement) -> None:
        # Tensors made in inference mode could not serve a later call that needs gradients.
        with torch.inference_mode(False):
            self.lists = features.find_neighbours(placement, self.skin)
            self.points = placement.points.detach().clone()

    def refreshed(self, features: Features, placement: Placement) -> list[Neighbours]:
        """Lists that are right for this placement."""
        points = placement.points
        if self.points is None or not self.holds(points.shape[1]) or self.is_stale(largest_drift(points, self.points)):
            self.rebuild(features, placement)
        return self.lists


def largest_drift(points: Tensor, earlier: Tensor) -> Tensor:
    """The largest squared move, in Å², among points (3, conformers, points)."""
    moves = points.detach() - earlier
    return dot(moves, moves).amax()
