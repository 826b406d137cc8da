"""Test trajectories and many-model files."""

import biotraj
import numpy as np

# A rhombic dodecahedron, in Å.
BOX = np.array([[90, 0, 0], [0, 90, 0], [45, 45, 63.6396]], np.float32)


def jiggled(coords, count):
    """(count, atoms, 3), each frame further from coords (atoms, 3) than the one before."""
    noise = np.random.default_rng(0).normal(size=(count, *coords.shape))
    return (np.asarray(coords) + noise * np.linspace(0.01, 0.15, count)[:, None, None]).astype(np.float32)


def wrapped(frames):
    """Every atom put into BOX."""
    return (frames @ np.linalg.inv(BOX) % 1 @ BOX).astype(np.float32)


def write_trajectory(path, frames, boxed=False):
    count, kind = len(frames), path.suffix[1:].upper()
    with getattr(biotraj, f"{kind}TrajectoryFile")(str(path), "w") as file:
        if kind == "DCD":
            file.write(frames, *np.float32([[[90, 90, 90]] * count, [[60, 60, 90]] * count])[: 2 * boxed])
        else:
            file.write(frames / 10, box=np.tile(BOX / 10 * boxed, (count, 1, 1)))
    return path


def pdb_frames(structure, frames):
    """The text of each frame of a gemmi structure's atoms, from MODEL to ENDMDL."""
    lines = [line for line in structure.make_pdb_string().splitlines(True) if line.startswith("ATOM")]
    return [
        f"MODEL {number:8d}\n"
        + "".join(
            f"{line[:30]}{x:8.3f}{y:8.3f}{z:8.3f}{line[54:]}" for line, (x, y, z) in zip(lines, frame, strict=True)
        )
        + "ENDMDL\n"
        for number, frame in enumerate(frames.tolist(), 1)
    ]
