"""What must be the same for the energies of one protein's models to be compared."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csrestraint.energy.scope import ScopeEnergy
from csrestraint.errors import InputError
from csrestraint.structure.residues import ONE_LETTER
from csrestraint.structure.topology import Topology


def sequence_of(topology: Topology) -> str:
    return "".join(ONE_LETTER[residue.parent] for residue in topology.residues)


class EnergySetup(NamedTuple):
    """A sequence with its disulfides, as rows, and the cutoff in Å."""

    sequence: str
    oxidised: tuple[int, ...]
    disulfides: tuple[tuple[int, int], ...]
    cutoff: float | None

    @classmethod
    def of(cls, topology: Topology, cutoff: float | None) -> "EnergySetup":
        oxidised = tuple(np.flatnonzero(topology.oxidised).tolist())
        return cls(sequence_of(topology), oxidised, topology.disulfides, cutoff)

    def adapt(self, topology: Topology) -> Topology:
        """Another model of this protein, with its disulfides however far the model has unfolded."""
        if (theirs := sequence_of(topology)) != self.sequence:
            raise InputError(
                f"its {len(theirs)} residues are not the sequence of {len(self.sequence)} that the network is for; "
                "give models of that protein, or choose its chain with --chain"
            )
        oxidised = np.isin(np.arange(len(theirs)), self.oxidised)
        if (oxidised == topology.oxidised).all() and self.disulfides == topology.disulfides:
            return topology
        return replace(topology, oxidised=oxidised, disulfides=self.disulfides)

    def energy(self, topology: Topology) -> ScopeEnergy:
        """The energy of another model of this protein."""
        return ScopeEnergy(self.adapt(topology), self.cutoff)
