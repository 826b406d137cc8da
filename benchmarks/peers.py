"""Errors on a test set: a folder of `ID.pdb.gz` files and `peers.csv.gz`.

That table has the columns id, resnum, atom and observed, then each peer's prediction.
"""

import csv
import gzip
import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

import csrestraint as csr
from csrestraint.prediction.network import Network

logging.getLogger("csrestraint").setLevel(logging.ERROR)  # the sets are known to have gaps


class TestSet(NamedTuple):
    """Every array is (shifts,)."""

    structures: dict[str, csr.Structure]
    ids: np.ndarray
    numbers: np.ndarray
    nuclei: np.ndarray
    observed: np.ndarray
    peers: dict[str, np.ndarray]

    def predict(self, predictor: str | Network) -> tuple[np.ndarray, np.ndarray]:
        """Our shifts and σ."""
        result = np.zeros((2, len(self.ids)))
        for name, structure in self.structures.items():
            rows = {residue.number: row for row, residue in enumerate(structure.topology.residues)}
            own = self.ids == name
            cells = ([rows[number] for number in self.numbers[own]], [csr.NUCLEI.index(n) for n in self.nuclei[own]])
            result[:, own] = [values[0].numpy()[cells] for values in csr.predict_shifts(structure, predictor)]
        return result[0], result[1]

    def errors(self, predicted: np.ndarray) -> np.ndarray:
        """Less the median of each protein and nucleus, since referencing is no predictor's fault."""
        errors = predicted - self.observed
        groups = np.char.add(np.char.add(self.ids, " "), self.nuclei)
        for group in np.unique(groups):
            errors[groups == group] -= np.median(errors[groups == group])
        return errors

    def means(self, values: np.ndarray) -> np.ndarray:
        """(nuclei,)"""
        return np.array([values[self.nuclei == nucleus].mean() for nucleus in csr.NUCLEI])


def read_test_set(folder: Path) -> TestSet:
    with gzip.open(folder / "peers.csv.gz", "rt") as file:
        columns = {name: np.array(cells) for name, *cells in zip(*csv.reader(file), strict=True)}
    ids, numbers, nuclei, observed = (columns.pop(name) for name in ("id", "resnum", "atom", "observed"))
    structures = {name: csr.read_structure(folder / f"{name}.pdb.gz") for name in np.unique(ids)}
    peers = {name: cells.astype(float) for name, cells in columns.items()}
    return TestSet(structures, ids, numbers.astype(int), nuclei, observed.astype(float), peers)
