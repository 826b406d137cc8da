"""Drives PLUMED's CS2BACKBONE, the peer in the speed benchmark. `plumed` must be on PATH."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import gemmi
import numpy as np
from biotraj.formats import DCDTrajectoryFile

from csrestraint import NUCLEI

# Steps between rebuilds of its neighbour lists: PLUMED's default.
REFRESH = 20


def lay_out(inputs: Path, size: int, copies: int, folder: Path) -> Path:
    """Put PLUMED's files for `copies` chains of one protein in `folder`, and return the structure's path."""
    shutil.copyfile(inputs / "camshift.db", folder / "camshift.db")
    structure = gemmi.read_structure(str(inputs / str(size) / "template.pdb"))
    model = structure[0]
    original = model[0].clone()
    extent = structure.calculate_box().get_size()
    del model[0]
    for copy in range(copies):
        chain = original.clone()
        chain.name = chr(ord("A") + copy)
        for residue in chain:
            residue.seqid.num += copy * size
            for atom in residue:
                atom.pos += gemmi.Position(copy % 3 * extent.x, copy // 3 % 2 * extent.y, copy // 6 * extent.z)
        model.add_chain(chain)
    structure.write_pdb(
        str(folder / "template.pdb"), gemmi.PdbWriteOptions(minimal=True, ter_records=False, cryst1_record=False)
    )
    for nucleus in NUCLEI:
        rows = [line.split() for line in (inputs / str(size) / f"{nucleus}shifts.dat").read_text().splitlines()]
        lines = (
            f"{'#' * label.startswith('#')}{int(label.lstrip('#')) + copy * size} {shift}\n"
            for copy in range(copies)
            for label, shift in rows
        )
        (folder / f"{nucleus}shifts.dat").write_text("".join(lines))
    return folder / "template.pdb"


def _run_seconds(frames: np.ndarray, folder: Path) -> float:
    with DCDTrajectoryFile(str(folder / "frames.dcd"), "w") as file:
        file.write(frames)
    (folder / "plumed.dat").write_text(
        f"shifts: CS2BACKBONE ATOMS=1-{frames.shape[1]} DATADIR=. TEMPLATE=template.pdb NOPBC CAMSHIFT "
        f"NEIGH_FREQ={REFRESH}\n"
        "RESTRAINT ARG=shifts AT=0 KAPPA=0 SLOPE=1\n"
    )
    environment = os.environ | {"PLUMED_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    start = time.perf_counter()
    subprocess.run(
        ["plumed", "driver", "--mf_dcd", "frames.dcd"], cwd=folder, env=environment, check=True, capture_output=True
    )
    return time.perf_counter() - start


def step_seconds(frames: np.ndarray, folder: Path) -> float:
    """Energy and forces for one of `frames` (frames, atoms, 3) in Å, with start-up taken out."""
    return (_run_seconds(frames, folder) - _run_seconds(frames[:REFRESH], folder)) / (len(frames) - REFRESH)
