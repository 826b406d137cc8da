import itertools

import pytest
from proteins import UBIQUITIN, UBIQUITIN_SHIFTS, save

import csrestraint as csr


@pytest.fixture(scope="session", autouse=True)
def _one_thread():
    import torch

    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def protein():
    return csr.read_structure(UBIQUITIN)


@pytest.fixture(scope="session")
def shifts():
    return csr.read_shifts(UBIQUITIN_SHIFTS)


@pytest.fixture
def read(tmp_path):
    """Turns a gemmi structure into ours, through a file."""
    names = itertools.count()
    return lambda structure, **options: csr.read_structure(save(structure, tmp_path / f"{next(names)}.pdb"), **options)
