"""Time `energy_and_gradient` on one thread, eager and compiled, beside PLUMED's CamShift.

Atoms take a random walk of 0.01 Å a step along each axis, so neighbour lists are rebuilt as in dynamics.
"""

import argparse
import statistics
import time
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase

import camshift
import numpy as np
import torch

import csrestraint as csr
from csrestraint.defaults import PREDICTORS
from csrestraint.structure.topology import join_topologies

# The protein's residues, its copies, and the steps to time.
CASES = ((76, 1, 400), (124, 1, 400), (300, 1, 200), (300, 10, 100))
REPEATS = 3
# Seconds after which a run stops, compiled and eager. Steps that slow dwarf the rebuilds that they miss.
LONGEST_RUNS = {True: 6.0, False: 1.0}


def side_by_side(structure: csr.Structure, copies: int) -> csr.Structure:
    """Copies of a one-chain protein, as chains whose bounding boxes touch."""
    topology, coords = structure.topology, structure.coords
    chains = [
        replace(topology, residues=tuple(residue._replace(chain=name) for residue in topology.residues))
        for name in ascii_uppercase[:copies]
    ]
    places = torch.tensor([[copy % 3, copy // 3 % 2, copy // 6] for copy in range(copies)])
    moved = [coords + place * (coords.amax(1) - coords.amin(1)) for place in places]
    return csr.Structure(join_topologies(chains), torch.cat(moved, 1))


def predicted_shifts(structure: csr.Structure) -> csr.ShiftList:
    rows = zip(structure.topology.residues, csr.predict_shifts(structure, "sparta").shift[0].tolist(), strict=True)
    return csr.ShiftList(
        [
            csr.Shift(residue.chain, residue.number, residue.icode, residue.parent, nucleus, shift)
            for residue, row in rows
            for nucleus, shift in zip(csr.NUCLEI, row, strict=True)
            if np.isfinite(shift)
        ]
    )


def step_seconds(restraint: csr.ShiftRestraint, frames: torch.Tensor, longest: float) -> float:
    restraint.energy_and_gradient(frames[0])
    start = time.perf_counter()
    for done, frame in enumerate(frames, 1):
        restraint.energy_and_gradient(frame)
        if (elapsed := time.perf_counter() - start) > longest and done >= 3:
            break
    return elapsed / done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "inputs", type=Path, help="folder with camshift.db and CS2BACKBONE inputs in 76/, 124/ and 300/"
    )
    parser.add_argument("--predictors", nargs="+", choices=PREDICTORS, default=PREDICTORS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    table: dict[str, list[float]] = {}
    for size, copies, steps in CASES:
        inputs = arguments.inputs / str(size)
        structure = side_by_side(csr.read_structure(inputs / "template.pdb"), copies)
        walk = np.random.default_rng(0).normal(0, 0.01, (steps, *structure.coords.shape[1:])).cumsum(0)
        frames = (structure.coords.numpy() + walk).astype(np.float32)
        # There are inputs for CamShift at the single sizes only.
        times = [camshift.step_seconds(frames, inputs) if copies == 1 else np.nan for _ in range(REPEATS)]
        table.setdefault("CamShift", []).append(statistics.median(times))
        shifts = predicted_shifts(structure)
        for predictor in arguments.predictors:
            for compiled in (True, False):
                restraint = csr.ShiftRestraint(structure.topology, shifts, predictor, compiled)
                times = [
                    step_seconds(restraint, torch.from_numpy(frames), LONGEST_RUNS[compiled]) for _ in range(REPEATS)
                ]
                table.setdefault(f"`{predictor}`, {'compiled' if compiled else 'eager'}", []).append(
                    statistics.median(times)
                )
    print("| ms a step |", " | ".join(f"{size * copies:,} residues" for size, copies, _ in CASES), "|")
    print("|---" * (len(CASES) + 1) + "|")
    for name, row in table.items():
        cells = ("" if np.isnan(ms) else f"{ms:.{2 if ms < 10 else 0}f}" for ms in 1000 * np.array(row))
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
