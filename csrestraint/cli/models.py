"""What the commands that go through structures model by model have in common."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from csrestraint.errors import InputError
from csrestraint.io.output import as_text
from csrestraint.progress import progress

if TYPE_CHECKING:
    from csrestraint.structure.structure import Structure
    from csrestraint.structure.topology import Topology

logger = logging.getLogger(__name__)

RESIDUE_COLUMNS = ("structure", "model", "chain", "resnum", "icode", "resname")

Result = TypeVar("Result")


def each_model(
    paths: Sequence[str], chains: list[str] | None, work: Callable[[str, "Structure"], Iterator[Result]]
) -> Iterator[tuple[str, int, Result]]:
    """Each model's path, number and result. One that fails is reported and skipped, unless all do."""
    from csrestraint.io.structure_files import read_model_runs

    failures, succeeded = [], False
    for path in progress(paths, "Reading"):
        for models, structure in read_model_runs(path, chains=chains):
            try:
                if isinstance(structure, InputError):
                    raise structure
                for model, result in zip(models, work(path, structure), strict=True):
                    succeeded = True
                    yield path, model, result
            except InputError as error:
                which = f"model {models[0]}" if len(models) == 1 else f"models {models[0]}-{models[-1]}"
                failures.append((error, f"{path}: skipped {which}: {str(error).removeprefix(path + ': ')}"))
    for _, message in failures[not succeeded :]:
        logger.warning(message)
    if not succeeded:
        raise failures[0][0]


def residue_cells(path: str, model: int, topology: "Topology") -> list[tuple]:
    """Each residue's `RESIDUE_COLUMNS`."""
    return [(as_text(path), model, as_text(r.chain), r.number, r.icode, as_text(r.name)) for r in topology.residues]
