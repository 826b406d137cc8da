"""Reading a file of shifts, whatever its format."""

from os import PathLike
from pathlib import Path

from csrestraint.errors import InputError
from csrestraint.io.shift_rows import build_shift_list
from csrestraint.io.shift_table import read_table
from csrestraint.shifts.shift_list import ShiftList


def read_shifts(
    path: str | PathLike[str],
    *,
    sequence: str | PathLike[str] | None = None,
    shift_list: str | int | None = None,
) -> ShiftList:
    """Read the backbone shifts of one list."""
    lists = read_table(Path(path).read_text("utf-8-sig").splitlines())
    if not lists:
        raise InputError(f"{path}: no shifts found")
    return build_shift_list(next(iter(lists.values())), str(path))
