"""The `torsions` command."""

from collections.abc import Iterator

from csrestraint.cli.messages import number, print_table
from csrestraint.cli.models import RESIDUE_COLUMNS, each_model, residue_cells
from csrestraint.cli.options import Chains, Output, Structures, parse_chains
from csrestraint.io.output import check_output, write_table


def torsions(structures: Structures, output: Output = None, chain: Chains = None) -> None:
    """List backbone and side-chain torsion angles, in degrees."""
    from csrestraint import TORSIONS, Structure, Topology, torsion_angles

    def measure(_: str, structure: Structure) -> Iterator[tuple[Topology, list[list[float]]]]:
        for batch in structure.coords.split(100):
            for angles in torsion_angles(structure.topology, batch.double()).tolist():
                yield structure.topology, angles

    results = each_model(structures, parse_chains(chain), measure)
    if output is not None:
        check_output(output, structures)
        rows = (
            (*cells, *(number(angle, 2) for angle in row))
            for path, model, (topology, angles) in results
            for cells, row in zip(residue_cells(path, model, topology), angles, strict=True)
        )
        write_table(output, (*RESIDUE_COLUMNS, *TORSIONS), rows)
        return
    for path, model, (topology, angles) in results:
        print(f"{path}, model {model}")
        table = zip(topology.residues, angles, strict=True)
        print_table(("residue", *TORSIONS), ((residue, *(number(angle, 1) for angle in row)) for residue, row in table))
