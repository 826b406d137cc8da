"""An energy that ranks the models of a protein it has never seen."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Embedding, Linear, Module, functional

from csrestraint.energy.contact_potential import ContactPotential
from csrestraint.energy.contacts import Contacts
from csrestraint.energy.dssp import BackboneHydrogenBonds
from csrestraint.energy.torsion_network import TorsionNetwork
from csrestraint.energy.torsion_statistics import TorsionStatistics
from csrestraint.energy.weights import load_shipped
from csrestraint.errors import require_type
from csrestraint.geometry.neighbours import find_pairs
from csrestraint.geometry.torsions import torsion_angles
from csrestraint.geometry.vectors import fade, length, take
from csrestraint.prediction.buffers import Buffers
from csrestraint.prediction.point_types import RESIDUE_TYPES
from csrestraint.structure.residues import AMINO_ACIDS
from csrestraint.structure.topology import Topology

_HYDROPHOBIC = ("ALA", "CYS", "ILE", "LEU", "MET", "PHE", "TRP", "TYR", "VAL")
# In Å between CB atoms: the shell over which a neighbouring residue fades out.
_SHELL = (7.0, 12.0)
_HIDDEN = 16


class ResidueTerms(NamedTuple):
    """Each is (..., residues), smooth in the coordinates, and the same for a residue in a protein of any size."""

    backbone: Tensor  # φ/ψ statistics, in kT
    side_chain: Tensor  # χ statistics, in kT
    repulsion: Tensor  # squared overlaps, in Å²
    packing: Tensor  # in kT
    backbone_bonds: Tensor  # the smooth DSSP energy, in kcal/mol
    side_chain_bonds: Tensor  # in kT
    burial: Tensor  # in kT
    neighbours: Tensor  # residues within about 9.5 Å
    hydrophobic_neighbours: Tensor


class RankerNetwork(Module):
    """A residue's energy from its type and terms: a linear part, and a small correction.

    Attributes:
        means, spreads: (terms,) of the inputs in training.
        scale: what makes the sum commensurate with 0.25 χ².
    """

    FILE = "ranker"
    means: Tensor
    spreads: Tensor
    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        terms = len(ResidueTerms._fields)
        self.linear, self.hidden, self.output = Linear(terms, 1), Linear(terms, _HIDDEN), Linear(_HIDDEN, 1)
        self.identity = Embedding(len(RESIDUE_TYPES), _HIDDEN)
        self.register_buffer("means", torch.zeros(terms))
        self.register_buffer("spreads", torch.ones(terms))
        self.register_buffer("scale", torch.ones(()))

    @staticmethod
    def inputs(terms: ResidueTerms) -> Tensor:
        """(..., residues, terms). One bad clash counts for little more than a mild one."""
        return torch.stack(terms._replace(repulsion=(3 * terms.repulsion).log1p()), -1)

    def forward(self, inputs: Tensor, types: Tensor) -> Tensor:
        """(..., residues)."""
        scaled = 3 * ((inputs - self.means) / (3 * self.spreads)).tanh()
        correction = self.output(functional.silu(self.hidden(scaled) + self.identity(types)))
        return self.scale * (self.linear(scaled) + correction)[..., 0]


class Ranker(Buffers):
    """A statistical energy of one topology's heavy atoms, differentiable. Lower is nearer to the true structure.

    It computes in its own dtype and on its own device, and answers in the caller's.
    """

    def __init__(self, topology: Topology, network: RankerNetwork | None = None) -> None:
        super().__init__()
        require_type(topology, Topology, "pass read_structure(path).topology")
        self.topology, self.network = topology, network or load_shipped(RankerNetwork)
        self.contacts = Contacts(topology, load_shipped(ContactPotential))
        self.bonds = BackboneHydrogenBonds(topology)
        self.statistics = TorsionStatistics(topology, load_shipped(TorsionNetwork))
        index = topology.atom_index
        self.keep(
            centres=index[range(len(index)), (index[:, [5, 1, 0]] >= 0).argmax(1).choose([5, 1, 0])].clip(min=0),
            hydrophobic=[AMINO_ACIDS[kind] in _HYDROPHOBIC for kind in topology.amino_acids],
        )

    def _neighbours(self, xyz: Tensor) -> Tensor:
        """(2, conformers, residues) all the residues nearby, and the hydrophobic ones."""
        centres = take(xyz, self.centres)
        centre, partner, _ = find_pairs(centres, centres, _SHELL[1])
        flat, other = centres.flatten(1), partner + centre // centres.shape[2] * centres.shape[2]
        near = fade(length(take(flat, centre) - take(flat, other)), *_SHELL) * (centre != other)
        counts = torch.stack([near, near * self.hydrophobic[partner]])
        return torch.zeros_like(flat[:2]).index_add(1, centre, counts).view_as(centres[:2])

    def terms(self, coords: Tensor) -> ResidueTerms:
        """The terms of coords (..., atoms, 3) in Å."""
        require_type(coords, Tensor, "convert an array with torch.as_tensor")
        self.topology.check_shape(coords.shape)
        batch = coords.reshape(-1, *coords.shape[-2:]).to(self.hydrophobic)
        xyz, angles = batch.permute(2, 0, 1), torsion_angles(self.topology, batch).deg2rad().nan_to_num()
        points = self.contacts.points(xyz)
        near, statistics = self.contacts(xyz, points, self.contacts.find(points)), self.statistics
        terms = (
            statistics.backbone(angles),
            statistics.side_chains(angles, statistics.rotamers(angles)),
            near.repulsion,
            near.packing,
            self.bonds(xyz),
            near.side_chain_bonds,
            near.burial,
            *self._neighbours(xyz),
        )
        # A point that is not finite is nobody's neighbour, so it could otherwise pass unnoticed.
        broken = ~points.detach().sum((0, 2)).isfinite()[:, None]
        shape = (*coords.shape[:-2], -1)
        return ResidueTerms(*(term.masked_fill(broken, torch.nan).reshape(shape).to(coords) for term in terms))

    def forward(self, coords: Tensor) -> Tensor:
        """Each residue's energy (..., residues) for coords (..., atoms, 3) in Å. Their sum ranks the models."""
        inputs = self.network.inputs(self.terms(coords)).to(self.hydrophobic)
        return self.network(inputs, self.statistics.types).to(coords)
