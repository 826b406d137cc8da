"""Which heavy atom a hydrogen is bonded to, from its name in any program's dialect."""

import re
from functools import lru_cache

from csrestraint.structure.ideal import IDEAL_RESIDUES

# HB2, 2HB, HG21 or 1HG2; D stands for deuterium.
_SIDE_CHAIN = re.compile(r"(\d?)[HD]([ABGDEZH])(\d?)\d?")
_AMINE = re.compile(r"\d?[HD][NT]?\d?")
_CARBOXYL = re.compile(r"[HD](XT|O|OT|C|'')")


@lru_cache(maxsize=4096)
def bonded_heavy_atom(amino_acid: str, hydrogen: str) -> str | None:
    """The wwPDB name of the atom that bears a hydrogen, or None if the amino acid has no such hydrogen."""
    if _AMINE.fullmatch(hydrogen):
        return "N"
    if _CARBOXYL.fullmatch(hydrogen):
        return "OXT"
    if not (found := _SIDE_CHAIN.fullmatch(hydrogen)):
        return None
    leading, letter, trailing = found.groups()
    branch = trailing or leading  # the 1HD of a ring is HD1
    bearers = sorted({one.on for one in IDEAL_RESIDUES[amino_acid].hydrogens if one.on[1:2] == letter})
    if len(bearers) == 1:
        return bearers[0]
    if not branch and amino_acid in ("ASP", "GLU") and bearers:
        return bearers[1]
    return next((atom for atom in bearers if atom[2:] == branch), None)
