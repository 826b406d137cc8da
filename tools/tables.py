"""How the generated tables are laid out: JSON with an entry a line, so that changes can be read."""

import json
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "csrestraint"


def write_sections(name: str, credit: str, **sections: dict) -> None:
    parts = (
        f'"{title}": {{\n' + ",\n".join(f' "{key}": {json.dumps(value)}' for key, value in entries.items()) + "\n}"
        for title, entries in sections.items()
    )
    (PACKAGE / name).write_text(f'{{"credit": "{credit}",\n' + ",\n".join(parts) + "}\n", "utf-8")
