"""Follow the gradient of χ² with torch.optim, in torsion space: bond lengths and angles cannot change."""

from pathlib import Path

import torch

import csrestraint as csr

here = Path(__file__).parent
protein = csr.read_structure(here / "1ubq.pdb")
restraint = csr.ShiftRestraint(protein.topology, csr.read_shifts(here / "bmr5387.str"), predictor="fast")
ranker = csr.Ranker(protein.topology)

start = protein.coords[0]
kinematics = csr.Kinematics(protein.topology, start)
changes = torch.zeros(len(protein.topology.residues), len(csr.TORSIONS), requires_grad=True)  # radians
# A backbone torsion swings half of the protein, so it takes far smaller steps than a χ.
scales = torch.tensor([0.1, 0.1, 0.05, 1, 1, 1, 1])
optimiser = torch.optim.Adam([changes], lr=0.01)
for _ in range(40):
    optimiser.zero_grad()
    coords = kinematics.turn(start, changes * scales)
    (0.25 * restraint(coords) + ranker(coords).sum()).backward()
    optimiser.step()

print(f"chi2 {restraint(start):.1f} -> {restraint(coords):.1f}")
