from pathlib import Path
from typing import NamedTuple
import csv
class ManifestRow(NamedTuple):
    structure: Path
    shifts: Path
    entry: str
    cluster: str
    twin: str
    method: str
def read_manifest(path):
    p=Path(path)
    return [ManifestRow(p.parent/r['structure'],p.parent/r['shifts'],r['entry'],r['cluster'],r['twin'],r['method']) for r in csv.DictReader(open(p))]
