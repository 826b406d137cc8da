"""The `score` command."""

from typing import Annotated

from typer import Option

from csrestraint.cli import options
from csrestraint.cli.messages import number, print_table
from csrestraint.defaults import DEFAULT_PREDICTOR
from csrestraint.io.output import as_text, check_output, write_table

_SHOWN = 20


def score(
    structures: options.Structures,
    shifts: Annotated[str, Option(metavar="FILE", help="The measured shifts.")],
    output: options.Output = None,
    predictor: options.Predictor = DEFAULT_PREDICTOR,
    device: options.Device = "cpu",
    chain: options.Chains = None,
    disulfides: options.Disulfides = None,
    sequence: options.SequenceFile = None,
    shift_list: options.ListName = None,
    offsets: options.Offsets = None,
    deuterated: options.Deuterated = False,
    weights: Annotated[
        list[str] | None, Option(metavar="H=0.5,N=0", help="Factors on the terms of these nuclei.")
    ] = None,
    residues: Annotated[list[str] | None, Option(metavar="2-70,A:75", help="Score only these residues.")] = None,
    square: Annotated[bool, Option("--square", help="Sum plain z², without damping outliers.")] = False,
    sigma: Annotated[str, Option(metavar="KIND", help="fixed, or predicted from each conformation.")] = "fixed",
) -> None:
    """Rank models by the χ² of their predicted against the measured shifts."""
    if output is not None:
        check_output(output, [*structures, shifts, sequence, predictor])
    from csrestraint import read_shifts, score_models

    scores = score_models(
        structures,
        read_shifts(shifts, sequence=sequence, shift_list=shift_list),
        predictor,
        device=device,
        chains=options.parse_chains(chain),
        disulfides=options.parse_disulfides(disulfides),
        offsets=options.parse_by_nucleus(offsets, "--offsets"),
        weights=options.parse_by_nucleus(weights, "--weights"),
        residues=",".join(residues) if residues else None,
        deuterated=deuterated,
        robust=not square,
        sigma=sigma.lower(),
    )
    if output is not None:
        rows = (
            (as_text(s.structure), s.model, s.rank, number(s.chi2, 3), as_text(s.status), s.shifts, s.missing)
            for s in scores
        )
        write_table(output, ("structure", "model", "rank", "chi2", "status", "shifts", "missing"), rows)
        return
    ranked = sorted((s for s in scores if s.rank), key=lambda s: s.rank or 0)
    print_table(
        ("structure", "model", "rank", "chi2", "shifts", "missing"),
        ((s.structure, s.model, s.rank, number(s.chi2, 1), s.shifts, s.missing) for s in ranked[:_SHOWN]),
    )
    if len(scores) > min(len(ranked), _SHOWN):
        print(f"{len(ranked)} of {len(scores)} models scored; -o writes them all")
