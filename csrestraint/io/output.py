"""Output that is written whole or not at all, and never over an input."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from csrestraint.errors import InputError


def check_output(path: str | PathLike, inputs: Iterable[str | PathLike | None]) -> None:
    """Raise InputError, before any work is done, if `path` cannot or must not be written."""
    target = Path(path)
    if not target.resolve().parent.is_dir():
        raise InputError(f"{path}: its folder does not exist; make it or choose another path")
    if not target.exists():
        return
    if not target.is_file():
        raise InputError(f"{path}: is a folder or a device; give the name of a file")
    if any(source is not None and Path(source).exists() and target.samefile(source) for source in inputs):
        raise InputError(f"{path}: is also an input; choose another name for the output")


@contextmanager
def replacing(path: str | PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended without an error."""
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}); choose another place") from None
    finally:
        if partial.exists():
            partial.unlink()


def as_text(cell: str) -> str:
    """A name from the user that a spreadsheet will not take for a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def write_table(path: str | PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV. Cells that hold the user's text must have been through `as_text`."""
    with replacing(path) as file, io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="") as text:
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)
