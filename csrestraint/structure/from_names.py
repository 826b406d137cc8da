"""A topology from plain lists of names, with no file."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from csrestraint.errors import InputError
from csrestraint.structure.assembly import assemble_topology
from csrestraint.structure.residues import CYSTINES, SHORTEST_MEDIAN_BOND
from csrestraint.structure.topology import Group, Topology, name_residues

logger = logging.getLogger(__name__)

_LAST_OXYGENS = {"OXT", "OT2", "OC2", "O2", "O''"}
_APART = 100.0  # Å


def topology_from_names(
    atom_names: Sequence[str],
    residue_names: Sequence[str],
    residue_numbers: Sequence[int] | None = None,
    chains: Sequence[str] | None = None,
    *,
    coords: ArrayLike | None = None,
) -> Topology:
    """The topology of these atoms. Each list has one entry for each atom, and a residue's atoms are adjacent.

    Args:
        residue_numbers: by default residues count from 1, and one ends where its name changes or an atom's repeats.
        chains: by default all atoms are in chain A.
        coords: (atoms, 3) in Å, to find chain breaks and disulfides. Without them a chain breaks where its numbers
            jump and after OXT, and only cysteines named CYX, CYS2 or CYSS are oxidised.
    """
    count = len(atom_names)
    given = {"atom_names": atom_names, "residue_names": residue_names, "residue_numbers": residue_numbers}
    for what, values in (given | {"chains": chains}).items():
        if values is not None and (isinstance(values, str) or len(values) != count):
            found = "is one string" if isinstance(values, str) else f"has {len(values)} entries for {count} atoms"
            raise InputError(f"{what} {found}; give a list with one entry for each atom")
    atoms, residues = ([str(name).strip().upper() for name in names] for names in (atom_names, residue_names))
    labels = ["A"] * count if chains is None else [str(chain).strip() for chain in chains]
    groups = _group(atoms, residues, _count_residues(atoms, residues, labels, residue_numbers), labels)
    if coords is None:
        topology = topology_from_bonds(groups, atoms, _peptide_bonds(groups, atoms))
        named = np.array([residue.name in CYSTINES for residue in topology.residues])
        return replace(topology, oxidised=named)
    return _assemble(groups, atoms, _checked_coords(coords, atoms))


def topology_from_bonds(groups: Sequence[Group], atom_names: Sequence[str], bonds: Iterable[Sequence[int]]) -> Topology:
    """The topology whose peptide bonds and disulfides are these pairs of atoms."""
    # Bonds are found by distance, so bonded atoms are put in one place and all others far apart.
    places = np.arange(len(atom_names))[:, None] * np.array([_APART, 0, 0])
    for first, second in bonds:
        places[second] = places[first]
    return _assemble(groups, atom_names, places)


def _assemble(groups: Sequence[Group], atom_names: Sequence[str], coords: np.ndarray) -> Topology:
    topology, _ = assemble_topology(groups, atom_names, coords[None])
    residues = topology.residues
    goes_on = np.array([False, *(a.chain == b.chain for a, b in pairwise(residues))])
    for flags, message in (
        (goes_on & ~topology.linked, "the chain breaks before"),
        (~topology.has_backbone, "no shifts are predicted where N, CA or C is missing"),
        (np.array([residue.modified for residue in residues]), "modified residues are treated as their parents"),
    ):
        if flags.any():
            logger.warning(f"{message}: {name_residues(residues, np.flatnonzero(flags))}")
    return topology


def _count_residues(
    atoms: Sequence[str], residues: Sequence[str], chains: Sequence[str], numbers: Sequence[int] | None
) -> list[int]:
    """Each atom's residue number."""
    if numbers is not None:
        try:
            return [int(number) for number in numbers]
        except (TypeError, ValueError) as error:
            raise InputError(f"residue_numbers: {error}; give whole numbers") from None
    counted: list[int] = []
    seen: set[str] = set()
    for place, atom in enumerate(atoms):
        if place == 0 or chains[place] != chains[place - 1]:
            number, seen = 1, set()
        elif atom in seen or residues[place] != residues[place - 1]:
            number, seen = number + 1, set()
        seen.add(atom)
        counted.append(number)
    return counted


def _group(atoms: Sequence[str], residues: Sequence[str], numbers: Sequence[int], chains: Sequence[str]) -> list[Group]:
    keys = list(zip(chains, numbers, residues, strict=True))
    starts = [place for place, key in enumerate(keys) if place == 0 or key != keys[place - 1]]
    groups = [
        Group(chains[start], numbers[start], "", residues[start], range(start, stop), False)
        for start, stop in pairwise([*starts, len(keys)])
    ]
    for group in groups:
        if atoms[group.atoms.start : group.atoms.stop].count("CA") > 1 and group.name != "CA":
            raise InputError(f"{group.name} {group.number} has CA twice; give each residue its own number or chain")
    return groups


def _peptide_bonds(groups: Sequence[Group], atoms: Sequence[str]) -> list[tuple[int, int]]:
    """C and N of neighbours that are numbered in a row."""
    bonds = []
    for before, after in pairwise(groups):
        earlier, later = ({atoms[atom]: atom for atom in reversed(group.atoms)} for group in (before, after))
        if after.number == before.number + 1 and "C" in earlier and "N" in later and _LAST_OXYGENS.isdisjoint(earlier):
            bonds.append((earlier["C"], later["N"]))
    return bonds


def _checked_coords(coords: ArrayLike, atoms: Sequence[str]) -> np.ndarray:
    detached = coords.detach().cpu() if hasattr(coords, "detach") else coords
    array = np.asarray(detached, float)
    if array.shape != (len(atoms), 3) or not np.isfinite(array).all():
        raise InputError(f"coords have shape {array.shape} or are not finite; give ({len(atoms)}, 3) numbers in Å")
    if len(array) > 1 and np.median(np.linalg.norm(np.diff(array, axis=0), axis=1)) < SHORTEST_MEDIAN_BOND:
        raise InputError("the bonds in coords are far too short, as if in nanometres; convert them to Å")
    return array
