"""What the commands that go through structures model by model have in common."""

import gc
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from csrestraint.cli.options import parse_chains
from csrestraint.errors import InputError
from csrestraint.io.output import as_text, check_output

if TYPE_CHECKING:
    from csrestraint.pipeline.inputs import Inputs
    from csrestraint.pipeline.run import Outcome, Results

RESIDUE_COLUMNS = ("structure", "model", "chain", "resnum", "icode", "resname")

_MODELS_SHOWN = 10


def _import_torch() -> None:
    """Its many objects are never garbage. Looking through them would slow the import, the exit and every fork."""
    if "torch" not in sys.modules:
        gc.disable()
        try:
            import_module("torch")
        finally:
            gc.freeze()
            gc.enable()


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
    _import_torch()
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
