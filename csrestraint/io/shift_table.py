"""Tables of shifts under a header: long, with a row for each atom, or wide, with a column for each."""

import csv
import re
from collections import defaultdict

from csrestraint.errors import InputError
from csrestraint.io.shift_rows import Lists, Row
from csrestraint.shifts.names import backbone_nucleus

# Titles in order of preference, in lower case and without punctuation.
TITLES = {
    "residue": "resnum residuenumber residuenum resnumber resno residueno resnr resid residueid resi seqid "
    "compindexid residueseqcode sequencecode seqcode seqnum resseq group residue res position number num no nr",
    "resname": "resname residuename resn restype residuetype compid residuelabel aminoacid aa residue res",
    "atom": "atom atomname atomid nucleus atomtype",
    "value": "shift chemicalshift chemshift chemshiftvalue shiftvalue value val cs ppm",
    "chain": "chain chainid chaincode chainname entityassemblyid segname",
    "icode": "icode insertioncode inscode",
    "author": "authorresnum authseqid residueauthorseqcode residuepdbseqcode",
    "structure": "structure fileid",
    "model": "model",
}
# The blank stands for any run of white space.
DELIMITERS = ",;\t| "
MOST_LINES_ABOVE_HEADER = 200


def read_table(lines: list[str]) -> Lists | None:
    """The lists in a table, one for each structure and model; None if no line is a header."""
    for start, line in enumerate(lines[:MOST_LINES_ABOVE_HEADER]):
        for delimiter in DELIMITERS:
            header = _cells(line.lstrip("#"), delimiter)
            columns, nuclei = _find_columns(header)
            if "residue" in columns and (nuclei or {"atom", "value"} <= columns.keys()):
                return _read_body(lines, start + 1, delimiter, header)
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _find_columns(header: list[str]) -> tuple[dict[str, int], dict[int, str]]:
    """The column of each of `TITLES`, and the atom of each column of a wide table."""
    titles = [re.sub(r"[\W_]|(?<=.)ppm", "", title.lower()) for title in header]
    columns: dict[str, int] = {}
    for role, choices in TITLES.items():
        found = (titles.index(title) for title in choices.split() if title in titles)
        if (column := next((column for column in found if column not in columns.values()), None)) is not None:
            columns[role] = column
    if {"atom", "value"} <= columns.keys():
        return columns, {}
    atoms = [re.sub(r"(?i)ppm|shifts?|δ|[\s_()\[\]/]", "", title) for title in header]
    return columns, {column: atom for column, atom in enumerate(atoms) if backbone_nucleus(atom)}


def _read_body(lines: list[str], start: int, delimiter: str, header: list[str]) -> Lists:
    columns, nuclei = _find_columns(header)
    lists: Lists = defaultdict(list)
    for number, line in enumerate(lines[start:], start + 1):
        cells = _cells(line, delimiter)
        if not any(cells) or cells == header or line.lstrip().startswith("#"):
            continue
        if any(cells[len(header) :]):
            raise InputError(f"line {number}: {len(cells)} cells under {len(header)} titles")
        cells += [""] * (len(header) - len(cells))
        cell = defaultdict(str, {role: cells[column] for role, column in columns.items()})
        name = cell["structure"].removeprefix("'") + (f" model {cell['model']}" if cell["model"] else "")
        shifts = [(atom, cells[column]) for column, atom in nuclei.items()] or [(cell["atom"], cell["value"])]
        residue = (f"line {number}", cell["chain"], cell["residue"] + cell["icode"], cell["resname"])
        lists[name.strip()] += [Row(*residue, atom, value, cell["author"]) for atom, value in shifts]
    return lists
