"""The library's log on standard error, and tables on standard output."""

import logging
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

_MOST_REPEATS = 3


class _Messages(logging.Handler):
    """Prints each message once, and counts the rest when many files give the same one."""

    def __init__(self) -> None:
        super().__init__()
        self.sources: dict[str, set[str]] = defaultdict(set)

    def emit(self, record: logging.LogRecord) -> None:
        source, _, text = record.getMessage().partition(": ")
        sources = self.sources[text or source]
        if source not in sources and len(sources) < _MOST_REPEATS:
            label = "warning" if record.levelno >= logging.WARNING else "note"
            print(f"{label}: {record.getMessage()}", file=sys.stderr)
        sources.add(source)


@contextmanager
def showing_messages() -> Iterator[None]:
    logger, handler = logging.getLogger("csrestraint"), _Messages()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        for text, sources in handler.sources.items():
            if len(sources) > _MOST_REPEATS:
                print(f"warning: also in {len(sources) - _MOST_REPEATS} more: {text}", file=sys.stderr)


def number(value: float | None, digits: int) -> str:
    """Empty for None and NaN."""
    return "" if value is None or value != value else f"{value:.{digits}f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns: the first to the left, the others to the right."""
    table = [list(map(str, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for first, *rest in table:
        print("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip())
