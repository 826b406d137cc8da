"""What the pipeline asks of a computation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from csrestraint.structure.topology import Topology


class Findings(NamedTuple):
    """A job's answer for a batch of models."""

    values: Mapping[str, Tensor]  # each (conformers, ...)
    facts: Any = None  # what holds for the whole batch, in the types of JSON


# Takes coords (conformers, atoms, 3) in Å, on the CPU. It is called without gradients.
Measure = Callable[[Tensor], Findings]


@dataclass(kw_only=True)
class Job:
    """A dataclass of options, with `bind`. Its fields are what other processes get, and what a resumed run must share.

    Attributes:
        first: the topology of the run's first usable model; None until it is found.
        expected: about how many models the run has.
    """

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    first: Topology | None = field(default=None, init=False)
    expected: int = field(default=1, init=False)

    def bind(self, topology: Topology) -> Measure:
        """Prepare for the models of one topology. An InputError, here or from the result, becomes their status."""
        raise NotImplementedError

    def files(self) -> list[str]:
        """Files that the job itself reads, such as weights. A run does not resume once they have changed."""
        return []

    def adapt(self, structure: str, topology: Topology) -> Topology:
        """The topology to bind, for one that was read from the file `structure`."""
        return topology

    def measure_for(self, structure: str, topology: Topology) -> Measure:
        """What `bind` gives, shared between equal topologies."""
        return self._bound(self.adapt(structure, topology))

    @cached_property
    def _bound(self) -> Callable[[Topology], Measure]:
        return lru_cache(maxsize=16)(self.bind)

    def __getstate__(self) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(self)}


def residue_facts(topology: Topology) -> list[list]:
    """The residues in the types of JSON; `Residue(*fact)` gives each back."""
    return [list(residue) for residue in topology.residues]
