"""A manifest of structures and shift lists, read into examples."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from csrestraint.errors import InputError
from csrestraint.io.manifest import ManifestRow
from csrestraint.io.shift_files import read_shifts
from csrestraint.io.structure_files import read_structure
from csrestraint.progress import progress
from csrestraint.shifts.matching import match_shifts
from csrestraint.structure.residues import NUCLEI
from csrestraint.structure.topology import Topology

logger = logging.getLogger(__name__)


class Example(NamedTuple):
    """A structure with its measured shifts."""

    row: ManifestRow
    topology: Topology
    coords: Tensor  # (atoms, 3) of the first model, in Å
    observed: Tensor  # (residues, nuclei) in ppm; NaN where there is none
    weight: float
    is_copy: bool = False  # made from another example, and so left out of every statistic


@contextmanager
def _details_muted() -> Iterator[None]:
    """A corpus has thousands of chain breaks and missing atoms; only the totals are worth a line."""
    loggers = [logging.getLogger(f"csrestraint.{name}") for name in ("io", "shifts")]
    levels = [muted.level for muted in loggers]
    for muted in loggers:
        muted.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for muted, level in zip(loggers, levels, strict=True):
            muted.setLevel(level)


def _weights(rows: Sequence[ManifestRow]) -> list[float]:
    """An entry's structures share its weight, and n entries of nearly one sequence count as √n."""
    structures = Counter(row.entry for row in rows)
    twins = defaultdict(set)
    for row in rows:
        twins[row.twin].add(row.entry)
    return [len(twins[row.twin]) ** -0.5 / structures[row.entry] for row in rows]


def read_corpus(rows: Sequence[ManifestRow]) -> list[Example]:
    """Read and match every row. One that cannot be used is logged and left out."""
    examples, matched, unmatched = [], 0, 0
    with _details_muted():
        for row, weight in zip(progress(rows, "Reading"), _weights(rows), strict=True):
            try:
                structure = read_structure(row.structure)
                match = match_shifts(structure.topology, read_shifts(row.shifts))
            except InputError as error:
                logger.warning(f"left out entry {row.entry}: {error}")
                continue
            observed = np.full((len(structure.topology.residues), len(NUCLEI)), np.nan, np.float32)
            observed[match.residues[:, 0]] = match.observed
            matched += int(np.isfinite(observed).sum())
            unmatched += len(match.unmatched)
            examples.append(
                Example(row, structure.topology, structure.coords[0].clone(), torch.from_numpy(observed), weight)
            )
    logger.info(
        f"read {len(examples)} of {len(rows)} structures with {matched} shifts; {unmatched} more shifts match no "
        "residue (`csrestraint score` on an entry says which and why)"
    )
    return examples
