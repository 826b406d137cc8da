"""Coordinates with their topology."""

from dataclasses import dataclass

from torch import Tensor

from csrestraint.errors import require_type
from csrestraint.structure.topology import Topology


@dataclass(frozen=True, eq=False)
class Structure:
    """One or more models of the same atoms.

    Attributes:
        coords: (models, atoms, 3) in Å. One model may be given as (atoms, 3).
    """

    topology: Topology
    coords: Tensor

    def __post_init__(self) -> None:
        require_type(self.coords, Tensor, "convert an array with torch.as_tensor")
        if self.coords.dim() == 2:
            object.__setattr__(self, "coords", self.coords[None])
