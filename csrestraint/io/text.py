"""Input files as text."""

import gzip
import unicodedata
import zlib
from os import PathLike
from pathlib import Path

from csrestraint.errors import InputError

MOST_LINES = 1_000_000


def read_text(path: str | PathLike, most_bytes: int) -> str:
    """The contents of a file, gzipped or not, with every line ending as a newline."""
    try:
        with Path(path).open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            data = stream.read(most_bytes + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path}: the gzip data is damaged or cut short; fetch the file again") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"{path}: {reason}; give the path of a readable file") from None
    if len(data) > most_bytes:
        raise InputError(f"{path}: over the limit of {most_bytes >> 20} MiB; split it")
    if b"\0" in data:
        raise InputError(f"{path}: not UTF-8 text, but a workbook, UTF-16 or binary; save it as UTF-8 text")
    if not data.strip():
        raise InputError(f"{path}: the file is empty; check how it was written")
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: str | PathLike, most_bytes: int) -> list[str]:
    """The lines of a file that people may have typed, with look-alike characters made plain."""
    text = read_text(path, most_bytes)
    if text.count("\n") > MOST_LINES:
        raise InputError(f"{path}: over the limit of {MOST_LINES:,} lines; split it")
    return unicodedata.normalize("NFKC", text).split("\n")
