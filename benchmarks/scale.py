"""Time and peak memory of `score` on many models, its gain from a second worker, and the cost of reading.

The models are ubiquitin, turned at random and blurred. There are 1,000 different PDB files; the rest are hard links.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import biotraj
import gemmi
import numpy as np

EXAMPLES = Path(__file__).parents[1] / "examples"
PROGRAM = Path(sys.executable).with_name("csrestraint")
DIFFERENT = 1000


def protein() -> gemmi.Structure:
    structure = gemmi.read_structure(str(EXAMPLES / "1ubq.pdb"))
    structure.remove_waters()
    structure.cell = gemmi.UnitCell()
    return structure


def blocks_of_frames(count: int) -> Iterator[np.ndarray]:
    rng, base = np.random.default_rng(0), np.array([site.atom.pos.tolist() for site in protein()[0].all()])
    for start in range(0, count, DIFFERENT):
        turns = np.linalg.qr(rng.normal(size=(min(DIFFERENT, count - start), 3, 3)))[0]
        turns *= np.linalg.det(turns)[:, None, None]
        yield (base @ turns + rng.normal(0, 0.05, (len(turns), *base.shape))).astype(np.float32)


def write_files(folder: Path, count: int) -> Path:
    folder.mkdir()
    structure, options = protein(), gemmi.PdbWriteOptions(minimal=True, cryst1_record=False)
    for number, frame in enumerate(next(blocks_of_frames(count))):
        for site, position in zip(structure[0].all(), frame.tolist(), strict=True):
            site.atom.pos.fromlist(position)
        (folder / f"{number}.pdb").write_text(structure.make_pdb_string(options))
    for number in range(DIFFERENT, count):
        (folder / f"{number}.pdb").hardlink_to(folder / f"{number % DIFFERENT}.pdb")
    return folder


def write_trajectory(path: Path, count: int) -> Path:
    with biotraj.DCDTrajectoryFile(str(path), "w") as file:
        for frames in blocks_of_frames(count):
            file.write(frames)
    return path


def measure(*command: object) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds over all its processes, and the peak MB of the largest."""
    start = time.perf_counter()
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    process = subprocess.Popen(list(map(str, command)), env=environment, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare_reading(folder: Path) -> None:
    """All that comes before the network: listing, parsing, topologies, checks and batches."""
    from csrestraint.pipeline.inputs import CHUNK_BYTES, Inputs
    from csrestraint.pipeline.reading import ChunkReader

    def ours() -> None:
        inputs = Inputs(folder)
        reader = ChunkReader(inputs.reading)
        for chunk in inputs.chunks(CHUNK_BYTES["cpu"]):
            reader.read(chunk)

    def theirs() -> None:
        for path in paths:
            gemmi.read_structure(path)

    paths, seconds = list(map(str, folder.iterdir())), {ours: [], theirs: []}
    for work in (ours, theirs) * 3:
        start = time.process_time()
        work()
        seconds[work].append(time.process_time() - start)
    own, peer = map(np.median, seconds.values())
    print(f"\nReading {len(paths):,} files: {own:.2f} CPU s; gemmi alone {peer:.2f}; {own / peer:.2f} times.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[10_000, 100_000], help="the last is also run on two")
    parser.add_argument("--predictor", default="fast")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, largest = Path(name), arguments.counts[-1]
        inputs = {("PDB files", count): write_files(scratch / str(count), count) for count in arguments.counts}
        inputs |= {("DCD", count): write_trajectory(scratch / f"{count}.dcd", count) for count in arguments.counts}
        options = ("--topology", scratch / f"{largest}/0.pdb", "--shifts", EXAMPLES / "bmr5387.str")
        options += ("--predictor", arguments.predictor, "-o", scratch / "out.csv")
        # Enough work to be worth compiling, which a machine does once.
        measure(PROGRAM, "score", write_trajectory(scratch / "warm.dcd", 14_000), *options)
        print("| Input | Models | Workers | Wall s | CPU s | Peak MB |\n|---|---|---|---|---|---|")
        for (kind, count), path in inputs.items():
            given = options if kind == "DCD" else options[2:]
            for workers in (1, 2) if count == largest else (1,):
                wall, cpu, peak = measure(PROGRAM, "score", path, *given, "--workers", workers)
                print(f"| {kind} | {count:,} | {workers} | {wall:.1f} | {cpu:.1f} | {peak:.0f} |", flush=True)
        compare_reading(inputs["PDB files", arguments.counts[0]])


if __name__ == "__main__":
    main()
