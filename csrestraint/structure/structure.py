"""Coordinates with their topology."""

from dataclasses import dataclass

from torch import Tensor

from csrestraint.structure.topology import Topology


@dataclass(frozen=True, eq=False)
class Structure:
    """One or more models of the same atoms.

    Attributes:
        coords: (models, atoms, 3) in Å.
    """

    topology: Topology
    coords: Tensor
