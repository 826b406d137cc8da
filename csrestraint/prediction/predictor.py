"""A trained network bound to one topology."""

import math
from collections.abc import Sequence
from os import PathLike
from typing import NamedTuple, Self

import torch
from torch import Tensor

from csrestraint.defaults import DEFAULT_PREDICTOR
from csrestraint.errors import InputError
from csrestraint.geometry.neighbours import Neighbours
from csrestraint.prediction.buffers import Buffers
from csrestraint.prediction.network import Network
from csrestraint.prediction.sites import Placement
from csrestraint.prediction.weights import load_network
from csrestraint.structure.topology import Topology


class Prediction(NamedTuple):
    """Shifts in ppm, in the order of `NUCLEI`."""

    shift: Tensor  # (..., residues, nuclei)
    sigma: Tensor  # (..., residues, nuclei) the expected error: about two shifts in three lie within it


class ShiftPredictor(Buffers):
    """Predicts the backbone shifts of one topology, differentiably.

    It computes in its own dtype and on its own device, and answers in the caller's.

    Args:
        predictor: "accurate", "fast", "sparta", or the path of weights from `train`.
    """

    def __init__(self, topology: Topology, predictor: str | PathLike | Network = DEFAULT_PREDICTOR) -> None:
        super().__init__()
        self.topology = topology
        self.network = predictor if isinstance(predictor, Network) else load_network(predictor)
        self.features = self.network.features(topology)
        self.keep(predictable=topology.predictable.T)
        self.to(self.network.medians)

    def train(self, mode: bool = True) -> Self:
        """Dropout stays off, even inside a caller's module that is being trained."""
        return super().train(False)

    def forward(self, coords: Tensor) -> Prediction:
        """Predict from coords (..., atoms, 3) in Å. NaN marks a nucleus that does not exist or cannot be placed."""
        placement = self.place(self.as_batch(coords))
        missing = self.predictable.T == 0
        return Prediction(
            *(
                in_callers_form(values.masked_fill(missing, torch.nan), coords)
                for values in self.predict(placement, self.features.find_neighbours(placement))
            )
        )

    def as_batch(self, coords: Tensor) -> Tensor:
        """The caller's coords as (conformers, atoms, 3), in this module's dtype and on its device."""
        atoms = len(self.topology.atom_names)
        if not isinstance(coords, Tensor) or not coords.is_floating_point():
            raise InputError("coords must be a floating-point tensor; convert an array with torch.as_tensor")
        if coords.shape[-2:] != (atoms, 3) or not coords.numel():
            raise InputError(f"coords have shape {tuple(coords.shape)}, and this topology needs (..., {atoms}, 3)")
        return coords.reshape(math.prod(coords.shape[:-2]), atoms, 3).to(self.predictable)

    def place(self, batch: Tensor) -> Placement:
        """The shared geometry of conformers (conformers, atoms, 3)."""
        return self.features.sites(batch.permute(2, 0, 1))

    def predict(self, placement: Placement, lists: Sequence[Neighbours]) -> Prediction:
        """The ensemble's mean, (conformers, residues, nuclei), with arbitrary finite values for missing nuclei."""
        shift, sigma = self.network(self.features(placement, lists), self.features.sites)
        # A point that is not finite is nobody's neighbour, so it could otherwise pass unnoticed.
        broken = ~placement.points.detach().sum((0, 2)).isfinite()
        return Prediction(shift.mean(0).masked_fill(broken[:, None, None], torch.nan), sigma.mean(0))


def in_callers_form(values: Tensor, coords: Tensor) -> Tensor:
    """(conformers, *rest) -> (..., *rest), with the leading axes, dtype and device of coords (..., atoms, 3)."""
    return values.reshape(coords.shape[:-2] + values.shape[1:]).to(coords)
