"""The order of refinement's steps."""

from collections import deque
from collections.abc import Generator, Iterator

from torch import Tensor

from csrestraint.refinement import hops
from csrestraint.refinement.minimiser import descend
from csrestraint.refinement.objective import Objective, Point
from csrestraint.refinement.rotamers import repack
from csrestraint.restraint import ShiftRestraint

# What is being done, the share of the work that is over, and the best coords (conformers, atoms, 3) so far.
Stage = tuple[str, float, Tensor]

# A minimisation ends once this many steps have gained less than its tolerance.
_WINDOW = 8


def improve(objective: Objective, restraint: ShiftRestraint | None) -> Iterator[Stage]:
    """Repack and relax, try hops of the backbone, and last minimise with the predicted shifts as well.

    The predictor costs several times what the other terms do, so until then the shifts act through the torsion
    statistics alone.
    """
    settings = objective.settings
    share = 0.5 / (settings.rounds + 1)

    def minimise(
        moves: Tensor, steps: int, tolerance: float, name: str, done: float, span: float, best: Point | None = None
    ) -> Generator[Stage, None, Point]:
        energies: deque[Tensor] = deque(maxlen=_WINDOW + 1)
        for count, point in enumerate(descend(objective, moves, steps)):
            yield name, done + span * count / steps, (point if best is None else point.lower(best)).coords
            energies.append(point.energy)
            if count >= _WINDOW and (energies[0] - point.energy).max() < tolerance * objective.moving_residues:
                break
        return point

    moves = repack(objective, objective.no_moves())
    best = yield from minimise(moves, settings.steps, settings.tolerance, "Relaxing", 0, share)
    proposer = hops.Proposer(objective)
    for turn in range(1, settings.rounds + 1):
        stage = (settings.steps, settings.tolerance, "Trying hops and rotamers", turn * share, share / 2, best)
        trial = yield from minimise(repack(objective, proposer.hop(best)), *stage)
        if (rejected := hops.judge(objective, best, trial)).any():
            trial = yield from minimise(hops.undo(objective, best, trial, rejected), *stage)
        best = trial.lower(best)
    objective.restraint = restraint
    objective.update_rotamers(best.moves)
    yield from minimise(best.moves, settings.last_steps, settings.last_tolerance, "Minimising", 0.5, 0.5)
