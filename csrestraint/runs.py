"""Restraints for the many structures of one run."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from os import PathLike
from typing import Any

import numpy as np

from csrestraint.prediction.network import Network
from csrestraint.restraint import ShiftRestraint
from csrestraint.shifts.shift_list import ShiftList
from csrestraint.structure.topology import Topology

logger = logging.getLogger(__name__)


def _with_cysteines_of(first: Topology, topology: Topology) -> Topology:
    ours, theirs = (np.flatnonzero(each.is_cysteine) for each in (topology, first))
    oxidised = np.zeros(len(topology.residues), bool)
    if len(ours) == len(theirs):
        oxidised[ours] = first.oxidised[theirs]
    else:
        labels = {first.residues[row].label for row in np.flatnonzero(first.oxidised)}
        oxidised[ours] = [topology.residues[row].label in labels for row in ours]
    return replace(topology, oxidised=oxidised)


class Run:
    """Gives equal topologies one restraint, and all the same disulfides, so an unfolded decoy does not turn reduced.

    Args:
        disulfides: see `Topology.with_disulfides`. By default those of the first structure serve for all.
        options: for `ShiftRestraint`.
    """

    def __init__(
        self, shifts: ShiftList, network: Network, disulfides: Iterable[Sequence[int | str]] | None, **options: Any
    ) -> None:
        self._disulfides = None if disulfides is None else list(disulfides)
        self._first: Topology | None = None
        options.setdefault("skin", 0.0)  # unrelated conformers share no lists
        make = partial(ShiftRestraint, shifts=shifts, predictor=network, **options)
        self._restraint = lru_cache(maxsize=16)(make)

    def restraint(self, path: str | PathLike, own: Topology) -> ShiftRestraint:
        """The restraint for a topology read from `path`."""
        if self._disulfides is not None:
            return self._restraint(own.with_disulfides(self._disulfides))
        topology = own if self._first is None else _with_cysteines_of(self._first, own)
        restraint = self._restraint(topology)
        self._first = self._first or own
        if (topology.oxidised != own.oxidised).any():
            logger.warning(f"{path}: takes the first structure's disulfides, not its own; see --disulfides")
        return restraint
