"""Drives PLUMED's CS2BACKBONE, a peer in the speed benchmark. `plumed` must be on PATH."""

import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np
from biotraj import DCDTrajectoryFile
from timing import REPEATS, command_seconds

# Steps between rebuilds of its neighbour lists: PLUMED's default.
REFRESH = 20


def _run_seconds(frames: np.ndarray, folder: Path) -> float:
    with DCDTrajectoryFile(str(folder / "frames.dcd"), "w") as file:
        file.write(frames)
    return command_seconds("plumed", "driver", "--mf_dcd", "frames.dcd", folder=folder)


def frame_seconds(frames: np.ndarray, inputs: Path, dynamics: bool) -> float:
    """The time for one of `frames` (frames, atoms, 3) in Å, with start-up taken out.

    Args:
        inputs: the folder with template.pdb and the shift files; camshift.db lies beside it.
        dynamics: energy and forces with lists that are kept, or else the score with new lists for each frame.
    """
    action = "RESTRAINT ARG=shifts AT=0 KAPPA=0 SLOPE=1" if dynamics else "PRINT ARG=shifts FILE=scores"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for source in (*inputs.iterdir(), inputs.parent / "camshift.db"):
            shutil.copyfile(source, folder / source.name)
        (folder / "plumed.dat").write_text(
            f"shifts: CS2BACKBONE ATOMS=1-{frames.shape[1]} DATADIR=. TEMPLATE=template.pdb NOPBC CAMSHIFT "
            f"NEIGH_FREQ={REFRESH if dynamics else 1}\n{action}\n"
        )
        times = [_run_seconds(frames, folder) - _run_seconds(frames[:REFRESH], folder) for _ in range(REPEATS)]
    return statistics.median(times) / (len(frames) - REFRESH)
