"""Score ubiquitin against its measured shifts, and follow the gradient. Add --compiled for the compiled path."""

import sys
from pathlib import Path

import csrestraint as csr

here = Path(__file__).parent
protein = csr.read_structure(here / "1ubq.pdb")
shifts = csr.read_shifts(here / "bmr5387.str")
restraint = csr.ShiftRestraint(protein.topology, shifts, predictor="fast", compiled="--compiled" in sys.argv)

coords = protein.coords[0]
chi2, gradient = restraint.energy_and_gradient(coords)
print(f"chi2 {chi2:.1f}; gradient {tuple(gradient.shape)}, at most {gradient.norm(dim=1).max():.0f} per angstrom")

# The spring stands in for a force field: shifts alone would bend bonds out of shape.
for _ in range(100):
    chi2, gradient = restraint.energy_and_gradient(coords)
    coords = coords - 1e-4 * (gradient + 600 * (coords - protein.coords[0]))
moved = (coords - protein.coords[0]).square().sum(1).mean().sqrt()
print(f"chi2 {chi2:.1f} after 100 steps downhill, which moved the atoms {moved:.2f} angstrom")
