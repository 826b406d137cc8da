"""From the rows of text that every shift format comes down to, to a checked `ShiftList`."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from csrestraint.errors import InputError
from csrestraint.shifts.names import backbone_nucleus, standard_name
from csrestraint.shifts.shift_list import ResidueId, Shift, ShiftList, counted, listed
from csrestraint.structure.residues import NUCLEI, has_nucleus

logger = logging.getLogger(__name__)

# In ppm; wide enough for strong ring currents in a list that is also mis-referenced.
POSSIBLE = {"N": (85, 160), "C": (160, 195), "CA": (30, 80), "CB": (5, 85), "H": (2, 15), "HA": (-1, 9)}
BLANKS = {"", ".", "?", "-", "--", "–", "—", "na", "n/a", "#n/a", "nan", "nd", "n.d.", "none", "null"}

# 12, 12A, 12.0, G12, Gly 12, Gly-12 or 12 Gly.
RESIDUE = re.compile(
    r"(?:(?P<before>[a-z]{3}(?=-)|[a-z]+\+?)(?:(?<=[a-z]{3})-|[ _])?)?(?P<number>[-+]?\d{1,9})(?:[.,]0+)?"
    r"(?:(?P<icode>[a-z])|[ _-]?(?P<after>[a-z]{3}))?",
    re.ASCII | re.IGNORECASE,
)


class Row(NamedTuple):
    """A shift as its file spells it. Without an atom, the row only names a residue of the sequence."""

    place: str
    chain: str
    residue: str
    resname: str
    atom: str = ""
    value: str = ""
    author_resnum: str = ""


# The lists of one file, by name, in file order.
Lists = dict[str, list[Row]]


@lru_cache(maxsize=4096)
def parse_residue(text: str) -> tuple[int, str, str] | None:
    """The number, insertion code and name (empty if not there) in a residue's label."""
    found = RESIDUE.fullmatch(text.replace("−", "-"))
    return found and (int(found["number"]), found["icode"] or "", found["before"] or found["after"] or "")


def parse_number(text: str) -> float | None:
    """No shift reaches a thousand, so a comma can only be a decimal mark."""
    try:
        return float(text.replace(",", ".").replace("−", "-").removesuffix("ppm"))
    except ValueError:
        return None


def build_shift_list(rows: Iterable[Row], source: str) -> ShiftList:
    """Keep the usable backbone shifts, and log every other shift with the reason."""
    names: dict[ResidueId, str] = {}
    kept: dict[tuple[ResidueId, str], dict[str, Shift]] = {}
    left_out: dict[str, list[str]] = defaultdict(list)
    other_atoms = 0
    for row in rows:
        parsed = parse_residue(row.residue)
        resname = ""
        if parsed:
            residue = (row.chain, parsed[0], parsed[1])
            resname = standard_name(parsed[2] if row.resname.lower() in BLANKS else row.resname)
            resname = resname or names.get(residue, "")
            if resname:
                names.setdefault(residue, resname)
        if row.value.lower() in BLANKS:
            continue
        nucleus, value = backbone_nucleus(row.atom), parse_number(row.value)
        if nucleus is None and row.atom:
            other_atoms += 1
            continue
        if not parsed or nucleus is None:
            fault = "not assigned to a numbered residue and an atom"
        elif not resname:
            fault = "no residue name (--sequence can give it)"
        elif value is None:
            fault = "not a number"
        elif value == 0 or abs(value) >= 999:
            fault = "placeholder value"
        elif not has_nucleus(resname, nucleus):
            fault = "the residue has no such atom"
        elif not POSSIBLE[nucleus][0] <= value <= POSSIBLE[nucleus][1]:
            fault = "impossible or folded value"
        elif names[residue] != resname:
            fault = "its number belongs to an earlier residue of another name"
        else:
            protons = kept.setdefault((residue, nucleus), {})
            proton = row.atom.upper() if (resname, nucleus) == ("GLY", "HA") else ""
            if proton not in protons:
                protons[proton] = Shift(*residue, resname, nucleus, value, row.author_resnum)
                continue
            fault = "duplicate (the first value is kept)"
        words = (row.resname, f"{row.chain}:{row.residue}".removeprefix(":"), row.atom, row.value)
        left_out[fault].append(f"{' '.join(' '.join(words).split()):.40} ({row.place})")

    reports = [
        f"{counted(len(found), 'shift')}, {fault}: {listed(found)}" for fault, found in left_out.items()
    ]
    if not kept:
        cause = f"left out {'; '.join(reports)}" if reports else f"it needs values for {', '.join(NUCLEI)}"
        raise InputError(f"{source}: no usable backbone shifts; {cause}")
    for report in reports:
        logger.warning("%s: left out %s", source, report)
    if other_atoms:
        logger.info("%s: %s of side chains and other atoms not used", source, counted(other_atoms, "shift"))
    return ShiftList(
        tuple(_mean(*protons.values()) for protons in kept.values()), source, tuple(names.items())
    )


def _mean(first: Shift, *others: Shift) -> Shift:
    if not others:
        return first
    return first._replace(shift=round(sum(one.shift for one in (first, *others)) / (1 + len(others)), 8))
