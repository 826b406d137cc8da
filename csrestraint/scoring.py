"""Rank many models against one shift list."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from csrestraint.defaults import DEFAULT_PREDICTOR
from csrestraint.devices import batch_size, choose_device
from csrestraint.errors import InputError
from csrestraint.io.structure_files import read_model_runs
from csrestraint.prediction.weights import load_network
from csrestraint.progress import progress
from csrestraint.restraint import ShiftRestraint
from csrestraint.shifts.shift_list import ResidueId, ShiftList
from csrestraint.structure.residues import AMINO_ACIDS, NUCLEI
from csrestraint.structure.topology import Topology

logger = logging.getLogger(__name__)

_ShiftId = tuple[ResidueId, str]


class ModelScore(NamedTuple):
    """One model's result. `rank` and `chi2` are None if it could not be scored, and `status` says why."""

    structure: str
    model: int
    rank: int | None
    chi2: float | None
    status: str
    shifts: int = 0  # how many were scored on this model
    missing: int = 0  # how many only other models have; each is charged the worst misfit that it got there


@dataclass
class _Scorer:
    """Scores the models of one topology in batches, and remembers each shift's worst misfit."""

    restraint: ShiftRestraint
    shift_ids: frozenset[_ShiftId]
    waiting: list[tuple[int, Tensor]] = field(default_factory=list)

    @torch.no_grad()
    def flush(self, scores: list[ModelScore], worst: dict[_ShiftId, float]) -> None:
        if not self.waiting:
            return
        rows, coords = zip(*self.waiting, strict=True)
        self.waiting.clear()
        _, misfit = self.restraint.compare(torch.stack(coords))
        for row, chi2 in zip(rows, misfit.chi2.tolist(), strict=True):
            scores[row] = scores[row]._replace(chi2=chi2)
        for target, terms in zip(self.restraint.match.targets, misfit.terms.amax(0).T.tolist(), strict=True):
            for nucleus, term in zip(NUCLEI, terms, strict=True):
                worst[target, nucleus] = max(term, worst.get((target, nucleus), 0.0))


def _with_cysteines_of(first: Topology, topology: Topology) -> Topology:
    """One assignment serves a whole run, so that an unfolded decoy does not turn reduced."""
    ours, theirs = (np.flatnonzero(each.amino_acids == AMINO_ACIDS.index("CYS")) for each in (topology, first))
    oxidised = np.zeros(len(topology.residues), bool)
    if len(ours) == len(theirs):
        oxidised[ours] = first.oxidised[theirs]
    else:
        labels = {first.residues[row].label for row in np.flatnonzero(first.oxidised)}
        oxidised[ours] = [topology.residues[row].label in labels for row in ours]
    return replace(topology, oxidised=oxidised)


def score_models(
    paths: str | PathLike | Sequence[str | PathLike],
    shifts: ShiftList,
    predictor: str | PathLike = DEFAULT_PREDICTOR,
    *,
    device: str = "cpu",
    chains: Sequence[str] | None = None,
    disulfides: Iterable[Sequence[int | str]] | None = None,
    **options: Any,
) -> list[ModelScore]:
    """χ² and rank of every model in these files, in the order given. A bad model gets a row with its reason.

    Args:
        chains: keep only these chains.
        disulfides: see `Topology.with_disulfides`. By default those of the first structure serve for all.
        options: for `ShiftRestraint`.

    Raises:
        InputError: no model could be scored.
    """
    paths = [paths] if isinstance(paths, str | PathLike) else paths
    pairs = None if disulfides is None else list(disulfides)
    where = choose_device(device)
    network = load_network(predictor).to(where)

    @lru_cache(maxsize=16)
    def scorer_for(topology: Topology) -> _Scorer:
        restraint = ShiftRestraint(topology, shifts, network, skin=0.0, **options)
        scored = np.argwhere(np.isfinite(restraint.observed[restraint.match.residues[:, 0]]))
        return _Scorer(restraint, frozenset((restraint.match.targets[row], NUCLEI[column]) for row, column in scored))

    scores: list[ModelScore] = []
    shift_ids: list[frozenset[_ShiftId]] = []
    worst: dict[_ShiftId, float] = {}
    first: Topology | None = None
    current: _Scorer | None = None
    for path in progress(paths, "Scoring"):
        for models, structure in read_model_runs(path, chains=chains):
            try:
                if isinstance(structure, InputError):
                    raise structure
                topology = structure.topology
                if pairs is not None:
                    topology = topology.with_disulfides(pairs)
                elif first is not None:
                    topology = _with_cysteines_of(first, topology)
                    if topology != structure.topology:
                        logger.warning(
                            f"{path}: scored with the first structure's disulfides, not its own; see --disulfides"
                        )
                scorer = scorer_for(topology)
            except InputError as error:
                scores += [ModelScore(str(path), model, None, None, str(error)) for model in models]
                shift_ids += [frozenset()] * len(models)
                continue
            first = first or topology
            if current and current is not scorer:
                current.flush(scores, worst)
            current = scorer
            for model, coords in zip(models, structure.coords, strict=True):
                scorer.waiting.append((len(scores), coords))
                scores.append(ModelScore(str(path), model, None, None, "ok", len(scorer.shift_ids)))
                shift_ids.append(scorer.shift_ids)
                if len(scorer.waiting) >= batch_size(len(topology.residues), where):
                    scorer.flush(scores, worst)
    if current is None:
        raise InputError(scores[0].status if scores else "no structure given; name at least one file")
    current.flush(scores, worst)
    return list(_ranked(scores, shift_ids, worst))


def _ranked(
    scores: Sequence[ModelScore], shift_ids: Sequence[frozenset[_ShiftId]], worst: dict[_ShiftId, float]
) -> Iterator[ModelScore]:
    """Charge each model for the shifts that it lacks, so that none gains by being incomplete, and rank them."""
    every = frozenset().union(*set(shift_ids))
    charges = {ids: sum(worst[missing] for missing in sorted(every - ids)) for ids in set(shift_ids)}
    totals = np.array(
        [np.inf if s.chi2 is None else s.chi2 + charges[ids] for s, ids in zip(scores, shift_ids, strict=True)]
    )
    ranks = np.searchsorted(np.sort(totals), totals) + 1
    for score, total, rank in zip(scores, totals.tolist(), ranks.tolist(), strict=True):
        if score.chi2 is None:
            reason = score.status.removeprefix(f"{score.structure}: ")
            logger.warning(f"{score.structure}: model {score.model} is not scored: {reason}")
            yield score
        else:
            yield score._replace(rank=rank, chi2=total, missing=len(every) - score.shifts)
