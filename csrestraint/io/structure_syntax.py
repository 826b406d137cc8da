"""The text of PDB and mmCIF files, parsed by gemmi."""

import re
from collections.abc import Iterator
from os import PathLike

import gemmi

from csrestraint.errors import InputError
from csrestraint.io.text import read_text
from csrestraint.structure.residues import RESIDUE_ALIASES

MOST_BYTES = 2**29

# gemmi would read the last letter of a four-letter residue name as part of the chain's.
_LONG_NAMES = "|".join(re.escape(name) for name in (*RESIDUE_ALIASES, "TIP3", "TIP4") if len(name) == 4)
_LONG_NAME = re.compile(rf"(\n(?:ATOM  |HETATM).{{11}})({_LONG_NAMES})".encode())
_FRAME_EDGE = re.compile(rb"\n(?:(?=MODEL\b)|END(?:MDL)?\b.*)", re.IGNORECASE)


def _pdb_frames(data: bytes) -> Iterator[gemmi.Structure]:
    """Frame by frame, since gemmi stops at the first END, which VMD and `cat` put after each."""
    data = _LONG_NAME.sub(lambda name: name[1] + RESIDUE_ALIASES.get(name[2].decode(), "HOH").encode() + b" ", data)
    # A number too wide for its column would be read as 0.
    data = data.replace(b"********", b"     nan")
    cell = gemmi.UnitCell()
    for text in _FRAME_EDGE.split(data):
        frame = gemmi.read_pdb_string(text, split_chain_on_ter=True)
        cell = frame.cell = gemmi.UnitCell(*(frame.cell if frame.cell.is_crystal() else cell).parameters)
        if text[:5].upper() == b"MODEL" or any(len(model) for model in frame):
            yield frame


def parse_structures(path: str | PathLike) -> Iterator[gemmi.Structure]:
    """The parts of a file that hold models: the frames of a PDB file, or the data blocks of an mmCIF file."""
    # One byte for each character keeps PDB's columns in place.
    data = b"\n" + read_text(path, MOST_BYTES).encode("ascii", "replace")
    try:
        if b"_atom_site." in data:
            yield from filter(len, map(gemmi.make_structure_from_block, gemmi.cif.read_string(data[1:])))
        else:
            yield from _pdb_frames(data)
    except (RuntimeError, ValueError, IndexError) as error:
        # gemmi counts PDB lines from the start of the frame; it quotes the line as well.
        reason = re.sub(r"^Problem in line \d+: ", "", " ".join(str(error).split()))[:200]
        raise InputError(f"{path}: not a valid PDB or mmCIF structure ({reason}); check or export it again") from None
