"""Refine with a term of your own: NOE-style upper bounds on distances."""

from pathlib import Path

import torch

import csrestraint as csr

here = Path(__file__).parent
protein = csr.read_structure(here / "1ubq.pdb")
shifts = csr.read_shifts(here / "bmr5387.str")
topology = protein.topology


def atom(residue, name):
    return topology.find_atoms(name)[topology.select(residue)].item()


# Made-up bounds in Å, which draw the tail toward the sheet. Hydrogens can be named too: see Topology.residue_groups.
bounds = [(atom(73, "CD1"), atom(8, "CD1"), 5.0), (atom(74, "CB"), atom(39, "CB"), 6.0)]
first, second, limits = map(torch.tensor, zip(*bounds, strict=True))


def violations(coords):
    """(models, atoms, 3) -> (models, bounds) in Å."""
    return ((coords[:, first] - coords[:, second]).norm(dim=-1) - limits).relu()


def noe_energy(coords):
    """(models,) in kT: a violation of 0.3 Å costs about one."""
    return 10 * violations(coords).square().sum(1)


refined = csr.refine(protein, shifts, "fast", terms=[noe_energy])
print(f"worst violation {violations(protein.coords).max():.2f} -> {violations(refined.coords).max():.2f} angstrom")
