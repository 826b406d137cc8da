"""Refuse coordinates that would give a wrong prediction, and report what a prediction will not see."""

import logging
from collections.abc import Sequence
from itertools import pairwise
from os import PathLike

import gemmi
import numpy as np

from csrestraint.errors import InputError
from csrestraint.geometry.neighbours import find_pairs
from csrestraint.structure.assembly import LONGEST_PEPTIDE_BOND, Group, disulfide_shares
from csrestraint.structure.residues import BACKBONE, HEAVY_ATOMS, SHORTEST_MEDIAN_BOND
from csrestraint.structure.structure import Structure
from csrestraint.structure.topology import Topology, name_residues

logger = logging.getLogger(__name__)

# Distances in Å.
_LONGEST_REACH = 12.0  # from CA to an atom of its residue; arginine spans under 8
_WIDEST_LOOP = 40.0  # across a missing loop that the numbering does not show
_WIDEST_ALTERNATE = 3.0  # between two places of one CA
_SUPERPOSED = 2.0  # between the CA of two residues
_LIGAND_CONTACT = 4.5

_OXT = BACKBONE.index("OXT")
_WATERS = {"HOH", "DOD", "WAT", "H2O", "SOL", "TIP", "TP3", "SPC", "T3P", "T4P"}
_HEAVY_ATOM_COUNTS = np.array([len(atoms) - 1 for atoms in HEAVY_ATOMS.values()])  # without OXT


def check_repeats(path: str | PathLike, groups: Sequence[Group], names: Sequence[str], coords: np.ndarray) -> None:
    """Refuse chains or frames that share their numbers, which gemmi merges, and report other repeated atom names.

    Args:
        coords: (atoms, 3) in Å.
    """
    own_names = ((group, names[group.atoms.start : group.atoms.stop]) for group in groups)
    amino_acids = [(group, own) for group, own in own_names if "CA" in own and "N" in own]
    doubled = [(group, own) for group, own in amino_acids if own.count("CA") > 1]
    for group, own in doubled:
        alphas = coords[group.atoms][[name == "CA" for name in own]]
        if len(doubled) == len(amino_acids) or np.linalg.norm(alphas[-1] - alphas[0]) > _WIDEST_ALTERNATE:
            raise InputError(
                f"{group.name} {group.number}{group.icode} comes twice in one chain; "
                "put TER between chains, and END between frames"
            )
    heavy = ([name for name in own if name[:1] in "CNOS"] for _, own in amino_acids)
    if repeats := sum(len(own) - len(set(own)) for own in heavy):
        logger.warning(f"{path}: {repeats} atoms repeat a name within their residue; the first of each is used")


def check_coordinates(topology: Topology, coords: np.ndarray, cell: gemmi.UnitCell, first_model: int) -> None:
    """Raise InputError for coordinates (models, atoms, 3) that are not finite, not in Å or not whole."""

    def refuse(faults: np.ndarray, rows: np.ndarray, message: str) -> None:
        if faults.any():
            model, place = np.argwhere(faults)[0]
            raise InputError(f"model {first_model + model}, {topology.residues[rows[place]]}: {message}")

    index = topology.atom_index
    rows, columns = np.nonzero(index >= 0)
    atoms = coords[:, index[rows, columns]]
    refuse(~np.isfinite(atoms).all(-1), rows, "a coordinate is not a finite number; mend or remove the model")

    whole = np.flatnonzero(topology.has_backbone)
    bond = np.median(np.linalg.norm(coords[:, index[whole, 0]] - coords[:, index[whole, 1]], axis=-1), 1)
    refuse(
        bond[:, None] < SHORTEST_MEDIAN_BOND, whole, "bonds are far too short, as if in nanometres; convert them to Å"
    )

    split = "make the molecule whole across the periodic box, for example with gmx trjconv -pbc mol"
    reach = np.linalg.norm(atoms - coords[:, index[rows, 1]], axis=-1)
    refuse((reach > _LONGEST_REACH) & (index[rows, 1] >= 0), rows, f"its atoms lie far apart; {split}")

    after = whole[1:][np.diff(whole) == 1]
    gap = coords[:, index[after, 0]] - coords[:, index[after - 1, 2]]
    width = np.linalg.norm(gap, axis=-1)
    # Otherwise the gap is a missing loop, or the end of a chain that has no name of its own.
    runs_on = (index[after - 1, _OXT] < 0) & np.array(
        [(a.chain, a.number + 1) == (b.chain, b.number) for a, b in pairwise(topology.residues)], bool
    )[after - 1]
    torn = topology.linked[after] | (runs_on & (width > _WIDEST_LOOP))
    if cell.is_crystal():
        fractions = gap @ np.array(cell.frac.mat).T
        nearest_image = (fractions - fractions.round()) @ np.array(cell.orth.mat).T
        torn |= runs_on & (np.linalg.norm(nearest_image, axis=-1) < LONGEST_PEPTIDE_BOND)
    remedy = f"{split}, or mark a true break by a gap in the numbering"
    refuse(torn & (width > _LONGEST_REACH), after, f"it lies far from the residue before it; {remedy}")


def report_oddities(path: str | PathLike, structure: Structure, others: Sequence[Group]) -> None:
    """Log chain breaks, missing atoms, modified residues, and residues near groups that are ignored."""
    topology = structure.topology
    residues, present = topology.residues, topology.atom_index >= 0

    def report(flags: np.ndarray | Sequence[bool], message: str) -> None:
        if len(rows := np.flatnonzero(flags)):
            logger.warning(f"{path}: {message}: {name_residues(residues, rows)}")

    same_chain = np.array([row > 0 and residues[row - 1].chain == r.chain for row, r in enumerate(residues)])
    backbone = topology.has_backbone
    complete = np.delete(present, _OXT, axis=1).sum(1) == _HEAVY_ATOM_COUNTS[topology.amino_acids]
    modified = np.array([residue.modified for residue in residues])
    report(same_chain & ~topology.linked, "the chain breaks before")
    report(~backbone, "no shifts are predicted where N, CA or C is missing")
    report(backbone & ~complete & ~modified, "atoms are missing, so predictions are less certain, in")
    names = ", ".join(sorted({f"{r.name} as {r.parent}" for r in residues if r.modified}))
    report(modified, f"modified residues are treated as their parents ({names})")

    shares = disulfide_shares(residues, topology.atom_index, structure.coords.numpy())
    report((shares > 0) & (shares < 1), "a disulfide counts if half of the models have it, and only some do at")
    xyz = structure.coords[0].T
    if len({residue.chain for residue in residues}) > 1:
        alphas = xyz[:, topology.atom_index[backbone, 1]]
        if len(find_pairs(alphas, alphas, _SUPERPOSED).centre) > 1.5 * backbone.sum():
            logger.warning(f"{path}: its chains lie on top of each other; if they are frames, put END between them")

    ligand_atoms = [
        (atom, group.name)
        for group in others
        if group.name not in _WATERS
        for atom in group.atoms
        if not topology.atom_names[atom].lstrip("123").startswith(("H", "Q")) or len(group.atoms) == 1
    ]
    if ligand_atoms:
        ligands = xyz[:, [atom for atom, _ in ligand_atoms]]
        centre, partner, _ = find_pairs(xyz[:, topology.atom_index[present]], ligands, _LIGAND_CONTACT)
        near = np.zeros(len(residues), bool)
        near[np.nonzero(present)[0][centre.numpy()]] = True
        names = ", ".join(sorted({ligand_atoms[place][1] for place in partner.tolist()}))
        report(near, f"ligands and nucleic acids are ignored ({names}), which may affect")
