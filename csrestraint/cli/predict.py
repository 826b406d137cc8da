"""The `predict` command."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Option

from csrestraint.cli import options
from csrestraint.cli.messages import number, print_table
from csrestraint.cli.models import RESIDUE_COLUMNS, each_model, residue_cells
from csrestraint.defaults import DEFAULT_PREDICTOR
from csrestraint.errors import InputError
from csrestraint.io.output import check_output, write_table
from csrestraint.structure.residues import NUCLEI

if TYPE_CHECKING:
    from torch import Tensor

    from csrestraint.restraint import Breakdown
    from csrestraint.structure.topology import Topology

_WORST_SHOWN = 5


class _Result(NamedTuple):
    """One model. The last two are there only with measured shifts."""

    topology: "Topology"
    shift: "Tensor"  # (residues, nuclei) in ppm
    sigma: "Tensor"
    observed: "Tensor | None" = None
    parts: "Breakdown | None" = None


def predict(
    structures: options.Structures,
    output: options.Output = None,
    shifts: Annotated[str | None, Option(metavar="FILE", help="Measured shifts to compare with.")] = None,
    predictor: options.Predictor = DEFAULT_PREDICTOR,
    device: options.Device = "cpu",
    chain: options.Chains = None,
    disulfides: options.Disulfides = None,
    sequence: options.SequenceFile = None,
    shift_list: options.ListName = None,
    offsets: options.Offsets = None,
    deuterated: options.Deuterated = False,
) -> None:
    """Predict N, C, CA, CB, H and HA shifts, in ppm, each with its expected error."""
    if output is not None:
        check_output(output, [*structures, shifts, sequence, predictor])
    if not shifts and (offsets or deuterated or sequence or shift_list):
        raise InputError(
            "--offsets, --deuterated, --sequence and --shift-list describe measured shifts; add --shifts FILE"
        )
    import torch

    from csrestraint import Structure, predict_shifts, read_shifts
    from csrestraint.devices import batch_size, choose_device
    from csrestraint.prediction.weights import load_network
    from csrestraint.restraint import Breakdown
    from csrestraint.runs import Run

    where, pairs = choose_device(device), options.parse_disulfides(disulfides)
    fixed_offsets = options.parse_by_nucleus(offsets, "--offsets")
    network = load_network(predictor).to(where)
    measured = read_shifts(shifts, sequence=sequence, shift_list=shift_list) if shifts else None
    run = Run(measured, network, pairs, offsets=fixed_offsets, deuterated=deuterated) if measured else None

    @torch.no_grad()
    def work(path: str, structure: Structure) -> Iterator[_Result]:
        topology = structure.topology
        if run is None:
            given = Structure(topology if pairs is None else topology.with_disulfides(pairs), structure.coords)
            for shift, sigma in zip(*predict_shifts(given, network, device=device), strict=True):
                yield _Result(topology, shift, sigma)
            return
        restraint = run.restraint(path, topology)
        for batch in structure.coords.split(batch_size(len(topology.residues), where)):
            for parts in map(Breakdown._make, zip(*restraint.breakdown(batch), strict=True)):
                yield _Result(topology, parts.shift, parts.sigma, torch.as_tensor(restraint.observed), parts)

    results = each_model(structures, options.parse_chains(chain), work)
    if output is not None:
        header = (*RESIDUE_COLUMNS, "atom", "shift", "sigma", *(("observed", "offset", "z") if measured else ()))
        write_table(output, header, (row for result in results for row in _rows(*result)))
        return
    for path, model, result in results:
        print(f"{path}, model {model}")
        _print_comparison(result) if measured else _print_shifts(result)


def _rows(path: str, model: int, result: _Result) -> Iterator[tuple]:
    columns = [result.shift, result.sigma]
    if result.parts is not None and result.observed is not None:
        columns += [
            result.observed,
            result.parts.offsets.where(result.observed.isfinite(), float("nan")),
            result.parts.z,
        ]
    cells = residue_cells(path, model, result.topology)
    for residue, *rows in zip(cells, *(column.tolist() for column in columns), strict=True):
        for nucleus, *values in zip(NUCLEI, *rows, strict=True):
            if values[0] == values[0]:
                yield (*residue, nucleus, *(number(value, 3) for value in values))


def _print_shifts(result: _Result) -> None:
    rows = zip(result.topology.residues, result.shift.tolist(), strict=True)
    print_table(("residue", *NUCLEI), ((residue, *(number(value, 2) for value in row)) for residue, row in rows))


def _print_comparison(result: _Result) -> None:
    parts, observed = result.parts, result.observed
    assert parts is not None and observed is not None
    counts = observed.isfinite().sum(0)
    lines = (
        ("shifts", counts, 0),
        ("offset, ppm", parts.offsets.where(counts > 0, float("nan")), 2),
        ("RMSD, ppm", parts.errors.square().nanmean(0).sqrt(), 2),
        ("chi2", parts.per_shift.sum(0), 1),
    )
    print_table(
        ("", *NUCLEI), ((name, *(number(v, digits) for v in values.tolist())) for name, values, digits in lines)
    )
    worst = parts.per_residue.argsort(descending=True)[:_WORST_SHOWN].tolist()
    print(
        f"chi2 {parts.chi2:.1f}; most from",
        ", ".join(f"{result.topology.residues[row]} ({parts.per_residue[row]:.1f})" for row in worst),
    )
