"""Chemical shifts as a term for a minimiser."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from csrestraint.chi_square import ChiSquare, Misfit
from csrestraint.compilation import compile_step
from csrestraint.defaults import DEFAULT_PREDICTOR
from csrestraint.errors import InputError
from csrestraint.geometry.neighbours import Neighbours
from csrestraint.prediction.neighbour_cache import NeighbourCache
from csrestraint.prediction.network import Network
from csrestraint.prediction.predictor import Prediction, ShiftPredictor, in_callers_form
from csrestraint.prediction.weights import load_network
from csrestraint.shifts.shift_list import ShiftList
from csrestraint.structure.topology import Topology
from csrestraint.targets import prepare_targets, shift_weights


class Breakdown(NamedTuple):
    """χ² and its parts. `residues` are those of the topology; copies of a chain show their common errors."""

    chi2: Tensor  # (...) the sum of `per_residue` and `offset_cost`
    per_residue: Tensor  # (..., residues) copies of a chain share their part equally
    offset_cost: Tensor  # (...)
    per_shift: Tensor  # (..., residues, nuclei) the parts of `per_residue`
    errors: Tensor  # (..., residues, nuclei) predicted − observed − offset, in ppm; NaN where no shift is scored
    z: Tensor  # (..., residues, nuclei) those over the σ of the score
    offsets: Tensor  # (..., nuclei) in ppm, added to the measured shifts
    shift: Tensor  # (..., residues, nuclei) as `ShiftPredictor` gives it
    sigma: Tensor  # likewise


class _Step(torch.nn.Module):
    """χ² and its gradient as a pure function of tensors, with no shape or branch that depends on their values."""

    def __init__(self, predictor: ShiftPredictor, score: ChiSquare) -> None:
        super().__init__()
        self.predictor, self.score = predictor, score

    def forward(self, batch: Tensor, earlier_points: Tensor, *lists: Tensor) -> tuple[Tensor, ...]:
        """χ² (conformers,), its gradient (conformers, atoms, 3), the points, and their drift."""
        with torch.inference_mode(False), torch.enable_grad():
            batch = batch.detach().clone().requires_grad_()
            placement = self.predictor.place(batch)
            neighbours = list(map(Neighbours, lists[::2], lists[1::2]))
            chi2 = self.score(self.predictor.predict(placement, neighbours)).chi2
            (gradient,) = torch.autograd.grad(chi2.sum(), batch)
        points = placement.points.detach()
        return chi2.detach(), gradient, points, self.predictor.drift(points, earlier_points)


class ShiftRestraint(torch.nn.Module):
    """χ² between the predicted and the measured shifts of one topology, smooth in the coordinates.

    It computes in its own dtype and on its own device, and answers in the caller's. Its weights take no gradient.

    Args:
        predictor: "accurate", "fast", "sparta", or the path of weights from `train`.
        compiled: compile `energy_and_gradient`. The first use on a machine waits for the compiler.
        weights: a factor on the terms of each named nucleus, such as `{"H": 0.5}`.
        residues: score only these; see `Topology.select`. The rest still count as environment.
        offsets: ppm to add to the measured shifts of each named nucleus, and 0 to the others.
            By default they are fitted.
        deuterated: correct CA and CB for a perdeuterated sample.
        robust: ν log(1 + z²/ν) for each shift; False gives the plain z².
        sigma: "fixed" by nucleus and residue type, or "predicted" from each conformation, which lets a bad
            model earn itself large error bars.
        skin: in Å. Neighbour lists are kept until an atom has moved half of it; 0 suits unrelated conformers.

    Attributes:
        topology: the one given, with its cysteines as the shifts have them.
        match: which shifts matched which residues, and why the others did not.
        observed: (residues, nuclei) the scored shifts in ppm, as measured; NaN elsewhere.
    """

    @torch.inference_mode(False)  # tensors made in that mode could never serve a gradient
    def __init__(
        self,
        topology: Topology,
        shifts: ShiftList,
        predictor: str | PathLike | Network = DEFAULT_PREDICTOR,
        compiled: bool = False,
        *,
        weights: Mapping[str, float] | None = None,
        residues: str | Iterable[int | str] | None = None,
        offsets: Mapping[str, float] | None = None,
        deuterated: bool = False,
        robust: bool = True,
        sigma: Literal["fixed", "predicted"] = "fixed",
        skin: float = 0.45,
    ) -> None:
        super().__init__()
        if sigma not in ("fixed", "predicted"):
            raise InputError(f'sigma is {sigma!r}; choose "fixed" or "predicted"')
        if not 0 <= skin <= 5:
            raise InputError(f"skin is {skin}; give 0 to 5 Å")
        network = predictor if isinstance(predictor, Network) else load_network(predictor)
        targets = prepare_targets(topology, shifts, network, offsets, deuterated)
        self.topology, self.match, self.compiled = targets.topology, targets.match, compiled
        self.predictor = ShiftPredictor(self.topology, network)
        types = self.predictor.features.sites.types[self.match.residues[:, 0].tolist()]
        scored = shift_weights(targets, weights, residues)
        self.score = ChiSquare(
            targets.observed + targets.offsets,
            scored,
            network.fixed_sigmas[types].cpu().numpy() if sigma == "fixed" else None,
            self.match.residues,
            targets.variances,
            robust,
        )
        self.observed = np.full(topology.predictable.shape, np.nan)
        self.observed[self.score.rows] = np.where(scored > 0, self.match.observed, np.nan)[self.score.targets]
        self._first_offsets = targets.offsets
        self._neighbours = NeighbourCache(skin)
        self.to(network.medians)

    def _apply(self, *arguments: Any, **options: Any) -> Self:
        """Lists and compiled code belong to one dtype and device."""
        self._neighbours = NeighbourCache(self._neighbours.skin)
        self._steps: dict[bool, Callable[..., Sequence[Tensor]]] = {}
        return super()._apply(*arguments, **options)

    def __getstate__(self) -> dict[str, Any]:
        """A copy loads its own compiled code."""
        return super().__getstate__() | {"_steps": {}}

    def compare(self, coords: Tensor) -> tuple[Prediction, Misfit]:
        """The raw results behind `forward` and `breakdown`, with one leading axis and in this module's dtype."""
        placement = self.predictor.place(self.predictor.as_batch(coords))
        prediction = self.predictor.predict(placement, self._neighbours.refreshed(self.predictor, placement.points))
        return prediction, self.score(prediction)

    def forward(self, coords: Tensor) -> Tensor:
        """χ² (...) of coords (..., atoms, 3) in Å, differentiable. It is NaN if an atom in use is not finite."""
        return in_callers_form(self.compare(coords)[1].chi2, coords)

    def breakdown(self, coords: Tensor) -> Breakdown:
        """χ² of coords (..., atoms, 3) in Å by residue and by shift, differentiable."""
        prediction, misfit = self.compare(coords)
        score, blank = self.score, torch.zeros_like(prediction.shift)
        per_shift = blank.index_copy(1, score.rows, (misfit.terms[..., score.targets] * score.shares).mT)
        unscored = torch.as_tensor(np.isnan(self.observed), device=blank.device)
        errors, z = (
            blank.index_copy(1, score.rows, values[..., score.targets].mT).masked_fill(unscored, torch.nan)
            for values in (misfit.errors, misfit.z)
        )
        offsets = misfit.offsets + blank.new_tensor(self._first_offsets)
        parts: tuple[Tensor, ...] = (misfit.chi2, per_shift.sum(-1), misfit.offset_cost, per_shift, errors, z, offsets)
        parts += self.predictor.reported(prediction)
        return Breakdown(*(in_callers_form(part, coords) for part in parts))

    def energy_and_gradient(self, coords: Tensor) -> tuple[Tensor, Tensor]:
        """χ² (...) of coords (..., atoms, 3) in Å, and its gradient (..., atoms, 3) in 1/Å. No graph is kept."""
        batch = self.predictor.as_batch(coords).detach().contiguous()
        cache = self._neighbours
        if not cache.holds(len(batch)):
            cache.rebuild(self.predictor, self.predictor.place(batch).points)
        chi2, gradient, points, drift = self._run_step(batch)
        if cache.is_stale(drift):
            cache.rebuild(self.predictor, points)
            chi2, gradient, *_ = self._run_step(batch)
        return in_callers_form(chi2, coords), in_callers_form(gradient, coords)

    def _run_step(self, batch: Tensor) -> Sequence[Tensor]:
        cache, single = self._neighbours, len(batch) == 1
        assert cache.points is not None
        inputs = [batch, cache.points, *(tensor for neighbours in cache.lists for tensor in neighbours)]
        if single not in self._steps:
            step = _Step(self.predictor, self.score)
            axes = [(0, 1), (1, 2), *((0, 1, tensor.dim() - 1) for tensor in inputs[2:])]
            settings = (self.predictor.network.config, self.score.robust, self.score.own_sigmas)
            self._steps[single] = compile_step(step, inputs, axes, repr(settings)) if self.compiled else step
        return self._steps[single](*inputs)
