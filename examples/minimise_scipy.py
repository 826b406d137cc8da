"""Minimise χ² with scipy.optimize.minimize, on NumPy arrays and a topology made from lists of names."""

from pathlib import Path

import numpy as np
import torch
from scipy.optimize import minimize

import csrestraint as csr

here = Path(__file__).parent
# Your program has its own lists, with one entry for each atom.
lines = [line for line in (here / "1ubq.pdb").read_text().splitlines() if line.startswith("ATOM")]
atom_names, residue_names = [line[12:16] for line in lines], [line[17:20] for line in lines]
start = np.array([line[30:54].split() for line in lines], float).ravel()

topology = csr.topology_from_names(atom_names, residue_names)
# Line searches compare nearly equal values, so they want double precision.
restraint = csr.ShiftRestraint(topology, csr.read_shifts(here / "bmr5387.str"), predictor="fast").double()


def shift_term(flat):
    chi2, gradient = restraint.energy_and_gradient(torch.from_numpy(flat).view(-1, 3))
    return chi2.item(), gradient.numpy().ravel()


def objective(flat):
    chi2, gradient = shift_term(flat)
    # The spring stands in for your force field: shifts alone would bend bonds out of shape.
    return chi2 + 300 * np.sum((flat - start) ** 2), gradient + 600 * (flat - start)


result = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 30})
moved = np.sqrt(3 * np.mean((result.x - start) ** 2))
print(f"chi2 {shift_term(start)[0]:.1f} -> {shift_term(result.x)[0]:.1f}; the atoms moved {moved:.3f} angstrom")
