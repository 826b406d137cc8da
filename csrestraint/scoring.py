"""Rank many models against one shift list."""

import logging
from collections.abc import Iterable, Iterator, Sequence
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
from csrestraint.runs import Run
from csrestraint.shifts.shift_list import ResidueId, ShiftList
from csrestraint.structure.residues import NUCLEI

logger = logging.getLogger(__name__)

_ShiftId = tuple[ResidueId, str]
# The least that a missing shift costs: three times what one costs in a good structure.
_LEAST_CHARGE = 3.0


class ModelScore(NamedTuple):
    """One model's result. `rank` and `chi2` are None if it could not be scored, and `status` says why."""

    structure: str
    model: int
    rank: int | None
    chi2: float | None
    status: str
    shifts: int = 0  # how many were scored on this model
    missing: int = 0  # how many only other models have; each is charged its worst term there, and at least 3


class _Scorer:
    """Scores the models of one topology in batches, and notes what each shift would cost a model that lacks it."""

    def __init__(self, restraint: ShiftRestraint) -> None:
        self.restraint = restraint
        scored = np.argwhere(np.isfinite(restraint.observed[restraint.match.residues[:, 0]]))
        self.shift_ids = frozenset((restraint.match.targets[row], NUCLEI[column]) for row, column in scored)
        self.waiting: list[tuple[int, Tensor]] = []

    @torch.no_grad()
    def flush(self, scores: list[ModelScore], worst: dict[_ShiftId, float]) -> None:
        if not self.waiting:
            return
        rows, coords = zip(*self.waiting, strict=True)
        self.waiting.clear()
        _, misfit = self.restraint.compare(torch.stack(coords))
        for row, chi2 in zip(rows, misfit.chi2.tolist(), strict=True):
            scores[row] = scores[row]._replace(chi2=chi2)
        charges = misfit.terms.amax(0).maximum(_LEAST_CHARGE * self.restraint.score.weights)
        for target, terms in zip(self.restraint.match.targets, charges.T.tolist(), strict=True):
            for nucleus, term in zip(NUCLEI, terms, strict=True):
                worst[target, nucleus] = max(term, worst.get((target, nucleus), 0.0))


def score_models(
    paths: str | PathLike | Iterable[str | PathLike],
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
    paths = [paths] if isinstance(paths, str | PathLike) else list(paths)
    where = choose_device(device)
    run = Run(shifts, load_network(predictor).to(where), disulfides, **options)
    scores: list[ModelScore] = []
    shift_ids: list[frozenset[_ShiftId]] = []
    worst: dict[_ShiftId, float] = {}
    scorer: _Scorer | None = None
    for path in progress(paths, "Scoring"):
        for models, structure in read_model_runs(path, chains=chains):
            try:
                if isinstance(structure, InputError):
                    raise structure
                restraint = run.restraint(path, structure.topology)
            except InputError as error:
                scores += [ModelScore(str(path), model, None, None, str(error)) for model in models]
                shift_ids += [frozenset()] * len(models)
                continue
            if scorer is None or scorer.restraint is not restraint:
                if scorer:
                    scorer.flush(scores, worst)
                scorer = _Scorer(restraint)
            for model, coords in zip(models, structure.coords, strict=True):
                scorer.waiting.append((len(scores), coords))
                scores.append(ModelScore(str(path), model, None, None, "ok", len(scorer.shift_ids)))
                shift_ids.append(scorer.shift_ids)
                if len(scorer.waiting) >= batch_size(len(restraint.topology.residues), where):
                    scorer.flush(scores, worst)
    failed = [score for score in scores if score.status != "ok"]
    for score in failed[scorer is None :]:
        reason = score.status.removeprefix(f"{score.structure}: ")
        logger.warning(f"{score.structure}: model {score.model} is not scored: {reason}")
    if scorer is None:
        raise InputError(failed[0].status if failed else "no structure given; name at least one file")
    scorer.flush(scores, worst)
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
        yield score if score.chi2 is None else score._replace(rank=rank, chi2=total, missing=len(every) - score.shifts)
