"""What the commands that go through structures model by model have in common."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from csrestraint.cli.options import parse_chains
from csrestraint.errors import InputError
from csrestraint.io.output import as_text, check_output

if TYPE_CHECKING:
    from csrestraint.pipeline.inputs import Inputs
    from csrestraint.pipeline.run import Outcome, Results
    from csrestraint.structure.structure import Structure
    from csrestraint.structure.topology import Topology

RESIDUE_COLUMNS = ("structure", "model", "chain", "resnum", "icode", "resname")

_MODELS_SHOWN = 10

Result = TypeVar("Result")


def open_inputs(
    structures: list[str],
    topology: str | None,
    chain: list[str] | None,
    stride: int,
    *,
    reads: Sequence[str | None] = (),
    writes: Sequence[str | None] = (),
) -> "Inputs":
    """The run's models. Raises InputError if a file that it `writes` is another such, or one that it `reads`."""
    from csrestraint.pipeline.inputs import Inputs

    inputs = Inputs(structures, topology=topology, chains=parse_chains(chain), stride=stride)
    taken = set()
    for output in (output for output in writes if output is not None):
        check_output(output, [*inputs.files(), *reads])
        if (target := Path(output).resolve()) in taken:
            raise InputError(f"{output}: is named for two outputs; give each its own name")
        taken.add(target)
    return inputs


def residue_cells(outcome: "Outcome") -> list[tuple]:
    """The `RESIDUE_COLUMNS` of each residue among the outcome's facts."""
    start = as_text(outcome.structure), outcome.model
    return [
        (*start, as_text(chain), number, icode, as_text(name))
        for chain, number, icode, name, _ in outcome.facts["residues"]
    ]


def print_models(results: "Results", show: Callable[["Outcome"], None]) -> None:
    """Show the first few models, each under its name."""
    outcomes = results.succeeded()
    for outcome in islice(outcomes, _MODELS_SHOWN):
        print(f"{outcome.structure}, model {outcome.model}")
        show(outcome)
    if others := sum(1 for _ in outcomes):
        print(f"and {others:,} more models; -o writes them all")


def each_model(
    paths: Sequence[str], chains: list[str] | None, work: Callable[[str, "Structure"], Iterator[Result]]
) -> Iterator[tuple[str, int, Result]]:
    """Each model's path, number and result, for work that stays in this process and whose results fit in memory."""
    import torch

    from csrestraint.pipeline.inputs import Inputs
    from csrestraint.pipeline.job import Findings, Job, Measure
    from csrestraint.pipeline.run import run_job
    from csrestraint.structure.structure import Structure

    found: list[Result] = []

    class Calls(Job):
        def measure_for(self, structure: str, topology: "Topology") -> Measure:
            def measure(coords: torch.Tensor) -> Findings:
                found.extend(work(structure, Structure(topology, coords)))
                return Findings({"place": torch.arange(len(found) - len(coords), len(found))})

            return measure

    with run_job(Calls(), Inputs(paths, chains=chains)) as results:
        yield from (
            (outcome.structure, outcome.model, found[outcome.values["place"]]) for outcome in results.succeeded()
        )
