"""How many hydrogens each heavy atom has, and which of them the structure itself provides."""

import logging
from collections import defaultdict
from typing import NamedTuple

from csrestraint.structure.hydrogen_names import bonded_heavy_atom
from csrestraint.structure.ideal import IDEAL_RESIDUES, HydrogenSet
from csrestraint.structure.residues import HEAVY_ATOMS, is_hydrogen
from csrestraint.structure.topology import Residue, Topology, name_residues

logger = logging.getLogger(__name__)

# What a residue's name says about its hydrogens, where they differ from the usual.
_NAMED_STATES = {
    name: counts
    for names, counts in {
        "HSD HID HISD HISA NHID CHID": {"ND1": 1, "NE2": 0},
        "HSP HIP HIS+ HISH NHIP CHIP": {"ND1": 1, "NE2": 1},
        "ASH ASPH ASPP": {"OD2": 1},
        "GLH GLUH GLUP": {"OE2": 1},
        "LYN LSN": {"NZ": 2},
        "CYX CYM CYSS CYS2 NCYX CCYX": {"SG": 0},
    }.items()
    for name in names.split()
}
_ACIDS = {"ASP": ("OD1", "OD2"), "GLU": ("OE1", "OE2")}
_CAPS = ("ACE", "FOR")


class Site(NamedTuple):
    """A heavy atom that the structure has, with its hydrogens. Atoms are given by their places in `coords`.

    Attributes:
        hydrogens: how many it has in its protonation state.
        own: those hydrogens, if the structure has them all; otherwise none.
        placing: how to place them, if they are not its own and the atoms in `frame` are there.
        frame: the reference atom of `placing`, then its neighbours.
    """

    atom: int
    hydrogens: int
    own: tuple[int, ...] = ()
    placing: HydrogenSet | None = None
    frame: tuple[int, ...] = ()


def state_name(name: str, parent: str) -> str:
    """Three letters for the protonation state that a longer name gives, or else the parent's."""
    state = _NAMED_STATES.get(name)
    return next((short for short, counts in _NAMED_STATES.items() if counts == state), parent)


def short_name(residue: Residue) -> str:
    """A name of three letters for the residue's parent in its protonation state."""
    return residue.name if len(residue.name) <= 3 and not residue.modified else state_name(residue.name, residue.parent)


def _own_hydrogens(topology: Topology, row: int) -> dict[str | None, list[int]]:
    """A residue's hydrogens by heavy atom; under None, those whose names do not tell."""
    atoms = [atom for atom in topology.residue_groups[row].atoms if is_hydrogen(topology.atom_names[atom])]
    names = [topology.atom_names[atom] for atom in atoms]
    amino_acid, own = topology.residues[row].parent, defaultdict(list)
    # Names cut short, as 1HG for both 1HG1 and 1HG2, leave all of that Greek letter in doubt.
    doubtful = {name.strip("0123456789") for name in names if names.count(name) > 1}
    for atom, name in zip(atoms, names, strict=True):
        own[None if name.strip("0123456789") in doubtful else bonded_heavy_atom(amino_acid, name)].append(atom)
    return own


def _is_amino_terminus(topology: Topology, row: int) -> bool:
    """Whether a residue starts a chain, as opposed to following a residue, a gap or a cap."""
    group = topology.residue_groups[row]
    before = topology.groups[topology.atom_groups[group.atoms.start] - 1]
    if topology.linked[row] or (before.name in _CAPS and before.chain == group.chain and group.atoms.start):
        return False
    ends_before = topology.atom_index[row - 1, HEAVY_ATOMS["GLY"].index("OXT")] >= 0
    return row == 0 or ends_before or topology.residues[row - 1].chain != group.chain


def _counts(topology: Topology, row: int, own: dict[str | None, list[int]]) -> dict[str, int]:
    """Hydrogens on each heavy atom: as the residue's own show, else as its name says, else as usual at pH 7."""
    residue, seen = topology.residues[row], {atom: len(hydrogens) for atom, hydrogens in own.items()}
    counts = IDEAL_RESIDUES[residue.parent].usual_hydrogens | _NAMED_STATES.get(residue.name, {})
    amine = seen.get("N", 0)
    if not topology.linked[row] and (amine > 1 or _is_amino_terminus(topology, row)):
        counts["N"] = 2 if residue.parent == "PRO" or amine == 2 else 3
    counts["OXT"] = int("OXT" in seen)
    if residue.parent == "HIS" and seen.keys() & {"ND1", "NE2"}:
        counts |= {atom: int(atom in seen) for atom in ("ND1", "NE2")}
    elif protonated := [atom for atom in _ACIDS.get(residue.parent, ()) if atom in seen]:
        counts |= {atom: int(atom == protonated[-1]) for atom in _ACIDS[residue.parent]}
    elif residue.parent == "LYS" and seen.get("NZ", 0) in (2, 3):
        counts["NZ"] = seen["NZ"]
    elif residue.parent == "CYS" and (topology.oxidised[row] or "SG" in seen):
        counts["SG"] = int(not topology.oxidised[row])
    return counts


def assign_hydrogens(topology: Topology) -> list[dict[str, Site]]:
    """Each residue's heavy atoms by wwPDB name. Hydrogens that are replaced or cannot be placed are logged."""
    residues: list[dict[str, Site]] = []
    replaced, unplaced = [], []
    for row, (residue, index) in enumerate(zip(topology.residues, topology.atom_index.tolist(), strict=True)):
        heavy = {name: atom for name, atom in zip(HEAVY_ATOMS[residue.parent], index, strict=False) if atom >= 0}
        known = heavy | ({"-C": residues[-1]["C"].atom} if topology.linked[row] and "C" in residues[-1] else {})
        own, sites = _own_hydrogens(topology, row), {}
        counts = _counts(topology, row, own)
        for name, atom in heavy.items():
            sites[name] = site = Site(atom, counts[name])
            if len(own.get(name, ())) == site.hydrogens:
                sites[name] = site._replace(own=tuple(own.pop(name, ())))
                continue
            for one in IDEAL_RESIDUES[residue.parent].hydrogens:
                frame = (one.reference, *one.neighbours)
                if one.on == name and len(one.atoms) == site.hydrogens and known.keys() >= set(frame):
                    sites[name] = site._replace(placing=one, frame=tuple(known[each] for each in frame))
                    break
        residues.append(sites)
        if own:
            replaced.append(row)
        if any(site.hydrogens and not (site.own or site.placing) for site in sites.values()):
            unplaced.append(row)
    for rows, message in (
        (replaced, "those with unclear names, or too few or many for their atom, are placed anew or left out in"),
        (unplaced, "none are placed beside missing atoms in"),
    ):
        if rows:
            logger.warning(f"hydrogens: {message} {name_residues(topology.residues, rows)}")
    return residues
