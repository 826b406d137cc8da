"""Time whole commands, start-up included, on one thread."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from csrestraint.defaults import PREDICTORS

EXAMPLE = Path(__file__).parents[1] / "examples/1ubq.pdb"


def seconds(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("decoys", help="a file of many models")
    parser.add_argument("shifts")
    arguments = parser.parse_args()
    program = Path(sys.executable).with_name("csrestraint")
    print(f"Importing torch takes {seconds(sys.executable, '-c', 'import torch'):.1f} s.\n")
    print("| Seconds | `predict`, ubiquitin | `score`, the decoys |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for predictor in PREDICTORS:
            options = ("--predictor", predictor, "-o", Path(scratch, "out.csv"))
            small = seconds(program, "predict", EXAMPLE, *options)
            large = seconds(program, "score", arguments.decoys, "--shifts", arguments.shifts, *options)
            print(f"| `{predictor}` | {small:.1f} | {large:.1f} |")


if __name__ == "__main__":
    main()
