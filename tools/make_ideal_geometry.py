"""Write csrestraint/structure/ideal_geometry.json from the crystal structures of a training corpus.

Heavy atoms get the median of each bond length, angle and torsion, in their amino acid's commonest rotamer.
Hydrogens get textbook geometry.
"""

import argparse
import csv
import logging
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
import torch
from tables import write_sections

import csrestraint as csr
from csrestraint.geometry.frames import local_frames
from csrestraint.geometry.torsions import torsion
from csrestraint.structure.residues import AMINO_ACIDS, CHI_PATHS, HEAVY_ATOMS, SIDE_CHAINS

# Each side-chain atom is bonded to the one of the Greek letter before it, with its own number if there are two.
GREEK = "ABGDEZH"
PARENTS = {("ILE", "CD1"): "CG1", ("TRP", "CE2"): "CD2", ("TRP", "CE3"): "CD2", ("PHE", "CZ"): "CE1"}
PARENTS |= {("TYR", "CZ"): "CE1"}
LONGEST_BOND = 1.9  # Å
FLAT = {
    "ARG": "NE CZ NH1 NH2",
    "ASN": "CG ND2",
    "ASP": "CG",
    "GLN": "CD NE2",
    "GLU": "CD",
    **{name: " ".join(a for a in SIDE_CHAINS[name] if a not in ("CB", "OH")) for name in ("HIS", "PHE", "TRP", "TYR")},
}
# The usual count first, where valence does not give it or it can vary.
COUNTS = {("HIS", "ND1"): [0, 1], ("HIS", "NE2"): [1, 0], ("LYS", "NZ"): [3, 2], ("CYS", "SG"): [1, 0]}
COUNTS |= {key: [0, 1] for key in (("ASP", "OD1"), ("ASP", "OD2"), ("GLU", "OE1"), ("GLU", "OE2"))}
COUNTS |= {("ASN", "OD1"): [0], ("GLN", "OE1"): [0]}
VALENCES = {"C": 4, "N": 3, "O": 2, "S": 2}
LENGTHS = {"C": 1.09, "N": 1.01, "O": 0.96, "S": 1.33}


def parent(residue: str, atom: str) -> str:
    if atom in ("CB", "CA"):
        return {"CB": "CA", "CA": "N"}[atom]
    letter = GREEK[GREEK.index(atom[1]) - 1]
    before = sorted((a for a in SIDE_CHAINS[residue] if a[1] == letter), key=lambda a: a[2:] != atom[2:])
    return PARENTS.get((residue, atom), before[0])


def anchors(residue: str) -> list[tuple[str, ...]]:
    """For each side-chain atom, the three that it is measured from and itself. A branch is measured from its twin."""
    paths = []
    for atom in SIDE_CHAINS[residue]:
        third = parent(residue, atom)
        second = parent(residue, third)
        twins = [path[3] for path in paths if path[2] == third]
        paths.append(("C" if atom == "CB" else twins[0] if twins else parent(residue, second), second, third, atom))
    return paths


def internal(points: np.ndarray) -> np.ndarray:
    """(samples, 4, 3) -> (samples, 3) the last bond's length, and the angle and torsion that place it, in radians."""
    first, axis, last = torch.tensor(points).diff(dim=1).permute(1, 2, 0)
    angle = torch.acos(-torch.cosine_similarity(axis, last, 0))
    return torch.stack([last.norm(dim=0), angle, torch.atan2(*torsion(first, axis, last))], 1).numpy()


def medians(points: np.ndarray) -> np.ndarray:
    values = internal(points)
    middle = np.angle(np.exp(1j * values[:, 2]).sum())
    values[:, 2] = middle + np.angle(np.exp(1j * (values[:, 2] - middle)))
    return np.median(values, 0)


def offset(length: float, angle: float, turn: float) -> np.ndarray:
    """A bond in the frame of the bond before it, whose second axis leans toward the atom before that."""
    return length * np.array([-np.cos(angle), np.sin(angle) * np.cos(turn), np.sin(angle) * np.sin(turn)])


def extend(first: np.ndarray, second: np.ndarray, third: np.ndarray, *bond: float) -> np.ndarray:
    return third + local_frames(torch.tensor(third - second), torch.tensor(first - second)).numpy() @ offset(*bond)


def heavy_atoms(residue: str, samples: np.ndarray) -> dict[str, np.ndarray]:
    """Positions with CA at the origin, C along x and N in the xy plane, from samples (samples, 15, 3)."""

    def pick(*names: str) -> np.ndarray:
        return samples[:, [HEAVY_ATOMS[residue].index(name) for name in names]]

    to_nitrogen, alpha_angle, _ = medians(pick("O", "C", "CA", "N"))
    to_carbon = medians(pick("O", "N", "CA", "C"))[0]
    atoms = {"N": offset(to_nitrogen, np.pi - alpha_angle, 0), "CA": np.zeros(3), "C": np.array([to_carbon, 0, 0])}
    length, angle, _ = medians(pick("N", "CA", "C", "O"))
    atoms["O"] = extend(atoms["N"], atoms["CA"], atoms["C"], length, angle, 0)
    atoms["OXT"] = extend(atoms["N"], atoms["CA"], atoms["C"], 1.25, np.radians(117), np.pi)
    path = ("N", "CA", "CB", *CHI_PATHS.get(residue, ()))
    if len(path) > 3:
        chis = np.stack([internal(pick(*path[k : k + 4]))[:, 2] for k in range(len(path) - 3)], 1)
        wells = np.degrees(chis) % 360 // 120
        _, rotamers, counts = np.unique(wells, axis=0, return_inverse=True, return_counts=True)
        samples = samples[rotamers == counts.argmax()]
    for names in anchors(residue):
        length, angle, turn = medians(pick(*names))
        if set(names[1:3]) <= set(FLAT.get(residue, "").split()):
            turn = np.pi * round(turn / np.pi)
        atoms[names[3]] = extend(*(atoms[name] for name in names[:3]), length, angle, turn)
    return atoms


def hydrogen_set(atom: str, neighbours: list[str], reference: str, count: int, flat: bool, stem: str) -> dict:
    """Hydrogens in a frame whose first axis points away from the neighbours, and second toward the reference."""
    if len(neighbours) > 1:
        angle, turns = (180, [0]) if count == 1 else (126, [-90, 90])
    elif flat:
        angle, turns = 120, {1: [60], 2: [0, 180]}[count]
    else:
        angle, turns = 96 if atom == "SG" else 109.5, [180, -60, 60][:count]
    numbers = [""] if count == 1 else "23" if len(neighbours) > 1 else "123"
    places = (offset(LENGTHS[atom[0]], *np.radians([angle, turn])) for turn in turns)
    atoms = {f"{stem}{number}": rounded(place) for number, place in zip(numbers, places, strict=False)}
    return {"on": atom, "neighbours": neighbours, "reference": reference, "atoms": atoms}


def rounded(point: np.ndarray) -> list[float]:
    return (point.round(5) + 0.0).tolist()


def describe(residue: str, atoms: dict[str, np.ndarray]) -> dict:
    bonds = [[a, b] for a, b in combinations(atoms, 2) if np.linalg.norm(atoms[a] - atoms[b]) < LONGEST_BOND]
    near = {atom: [a if b == atom else b for a, b in bonds if atom in (a, b)] for atom in atoms}
    if residue == "PRO":
        near["CD"].reverse()  # hydrogens are numbered as seen from the side chain's start
        sets = [hydrogen_set("N", ["CA", "CD"], "CA", 2, False, "H")]
    else:
        sets = [hydrogen_set("N", ["-C", "CA"], "CA", 1, True, "H")]
        sets += [hydrogen_set("N", ["CA"], "C", count, count == 1, "H") for count in (1, 2, 3)]
    sets.append(hydrogen_set("OXT", ["C"], "CA", 1, False, "HXT"))
    usual = {"N": int(residue != "PRO"), "C": 0, "O": 0, "OXT": 0}
    for atom in ("CA", *SIDE_CHAINS[residue]):
        flat, first = atom in FLAT.get(residue, "").split(), near[atom][0]
        counts = COUNTS.get((residue, atom), [(3 if flat else VALENCES[atom[0]]) - len(near[atom])])
        reference = first if len(near[atom]) > 1 else near[first][0]
        usual[atom] = counts[0]
        sets += [hydrogen_set(atom, near[atom], reference, count, flat, f"H{atom[1:]}") for count in counts if count]
    return {
        "atoms": {name: rounded(point) for name, point in atoms.items()},
        "bonds": bonds,
        "usual_hydrogens": usual,
        "hydrogens": sets,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="with the columns structure, cluster and method")
    manifest = parser.parse_args().manifest
    logging.getLogger("csrestraint").setLevel(logging.ERROR)
    with manifest.open() as file:
        crystals = {row["cluster"]: row["structure"] for row in csv.DictReader(file) if row["method"] == "xray"}
    samples, peptides = defaultdict(list), []
    for name in crystals.values():
        structure = csr.read_structure(manifest.parent / name)
        topology, coords = structure.topology, structure.coords[0].double().numpy()
        for residue, index in zip(topology.residues, topology.atom_index, strict=True):
            if not residue.modified and (np.delete(index, 4) >= 0).sum() == len(HEAVY_ATOMS[residue.parent]) - 1:
                samples[residue.parent].append(coords[index])
        find = topology.find_atoms
        index = np.stack([find("N", -1), find("CA", -1), find("C", -1), find("N"), find("CA")], 1)
        peptides.append(coords[index[(index >= 0).all(1)]])
    links = np.concatenate(peptides)
    (length, at_carbon, _), (_, at_nitrogen, _) = medians(links[:, :4]), medians(links[:, 1:])
    peptide = {"length": length, "angle_at_carbon": np.degrees(at_carbon), "angle_at_nitrogen": np.degrees(at_nitrogen)}
    write_sections(
        "structure/ideal_geometry.json",
        f"Medians over {len(crystals)} wwPDB crystal structures, by tools/make_ideal_geometry.py. In Å and degrees.",
        peptide={key: round(value, 3) for key, value in peptide.items()},
        residues={name: describe(name, heavy_atoms(name, np.stack(samples[name]))) for name in AMINO_ACIDS},
    )


if __name__ == "__main__":
    main()
