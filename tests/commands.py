"""Fixtures that run the command line in this process."""

import csv

import pytest
from proteins import UBIQUITIN_SHIFTS

from csrestraint.cli import main

MEASURED = ("--shifts", UBIQUITIN_SHIFTS)
FAST = ("--predictor", "fast")


@pytest.fixture(name="run")
def run_fixture(tmp_path, capsys, monkeypatch):
    """Runs a command in a scratch folder, and gives its exit status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(name="table")
def table_fixture(run, tmp_path):
    def table(*words):
        status, _, messages = run(*words, "-o", "out.csv")
        assert status == 0, messages
        with (tmp_path / "out.csv").open() as file:
            return list(csv.DictReader(file))

    return table
