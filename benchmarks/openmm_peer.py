"""OpenMM's CHARMM36 non-bonded energy on its CPU platform, timed on one thread."""

import time
from pathlib import Path

import numpy as np
import openmm
from openmm import app, unit

_NON_BONDED = (openmm.NonbondedForce, openmm.CustomNonbondedForce, openmm.CustomBondForce)


def _fold_lennard_jones(system: openmm.System) -> None:
    """Move the tabulated Lennard-Jones terms into the plain NonbondedForce, which has OpenMM's vectorised kernel."""
    plain, tabulated = (next(f for f in system.getForces() if isinstance(f, kind)) for kind in _NON_BONDED[:2])
    tables = [tabulated.getTabulatedFunction(place).getFunctionParameters() for place in range(2)]
    repulsion, attraction = (np.reshape(values, (size, size)).diagonal() for size, _, values in tables)
    for atom in range(system.getNumParticles()):
        kind = int(tabulated.getParticleParameters(atom)[0])
        a, b = repulsion[kind], attraction[kind]
        plain.setParticleParameters(atom, plain.getParticleParameters(atom)[0], (a / b) ** (1 / 6), b * b / (4 * a))


def seconds_each(pdb: Path, conformers: np.ndarray, cutoff: float) -> dict[str, float]:
    """CPU time for one energy, over conformers (conformers, atoms, 3) of a PDB file's atoms, in Å, in two ways."""
    topology, force_field, times = app.PDBFile(str(pdb)).topology, app.ForceField("charmm36.xml"), {}
    # The first way is so slow that every 20th conformer must do.
    for name, kept, sample in (
        ("as charmm36.xml makes it", _NON_BONDED, conformers[10::20]),
        ("one plain NonbondedForce", _NON_BONDED[:1], conformers),
    ):
        system = force_field.createSystem(topology, app.CutoffNonPeriodic, cutoff * unit.angstrom)
        if len(kept) == 1:
            _fold_lennard_jones(system)
        for place in reversed(range(system.getNumForces())):
            if not isinstance(system.getForce(place), kept):
                system.removeForce(place)
        platform = openmm.Platform.getPlatformByName("CPU")
        context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform, {"Threads": "1"})
        start = time.process_time()
        for positions in sample.astype(float) / 10:
            context.setPositions(positions)
            context.getState(getEnergy=True)
        times[name] = (time.process_time() - start) / len(sample)
    return times
