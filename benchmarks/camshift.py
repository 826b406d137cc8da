"""Drives PLUMED's CS2BACKBONE, the peer in the speed benchmark. `plumed` must be on PATH."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from biotraj import DCDTrajectoryFile

# Steps between rebuilds of its neighbour lists: PLUMED's default.
REFRESH = 20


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


def step_seconds(frames: np.ndarray, inputs: Path) -> float:
    """Energy and forces for one of `frames` (frames, atoms, 3) in Å, with start-up taken out.

    Args:
        inputs: the folder with template.pdb and the shift files; camshift.db lies beside it.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for source in (*inputs.iterdir(), inputs.parent / "camshift.db"):
            shutil.copyfile(source, folder / source.name)
        return (_run_seconds(frames, folder) - _run_seconds(frames[:REFRESH], folder)) / (len(frames) - REFRESH)
