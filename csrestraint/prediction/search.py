"""Which pairs of points a term looks at."""

from collections.abc import Iterable, Sequence

import numpy as np
from torch import Tensor

from csrestraint.geometry.neighbours import Neighbours, find_pairs, pack_pairs
from csrestraint.prediction.buffers import Buffers
from csrestraint.prediction.point_types import Point
from csrestraint.prediction.sites import Sites

# Sequence separations, partner less centre, that a pair table tells apart. The ends mean "or further".
SEPARATIONS = range(-5, 6)


def pair_table(roles: int, partners: Iterable[Point]) -> np.ndarray:
    """(roles, point types, separations) kinds of pair: the partner's type if it is listed, or else 0."""
    table = np.zeros((roles, len(Point), len(SEPARATIONS)), np.int64)
    for partner in partners:
        table[:, partner] = partner
    return table


def exclude(table: np.ndarray, role: int, separation: int, partners: Sequence[Point] = tuple(Point)) -> None:
    """Strike pairs from a table."""
    table[role, list(partners), SEPARATIONS.index(separation)] = 0


class Search(Buffers):
    """Finds the partners of one or more sites of every residue.

    Centres run residue by residue, and role by role within a residue. The lists name partners by their point.

    Args:
        roles: names in `SITES`.
        table: see `pair_table`.
        cutoff: in Å.
        present: (residues, roles) which centres have partners; by default, those that are a real place.
    """

    def __init__(
        self, sites: Sites, roles: Sequence[str], table: np.ndarray, cutoff: float, present: np.ndarray | None = None
    ) -> None:
        super().__init__()
        self.cutoff = cutoff
        if present is None:
            present = np.stack([sites.site_present[role] for role in roles], 1)
        # A gap at each chain break puts what lies beyond it out of the table's range.
        places = np.where(sites.topology.linked, 1, len(SEPARATIONS)).cumsum()
        partners = np.flatnonzero(table.any((0, 2))[sites.point_types])
        partners = partners if len(partners) else np.zeros(1, int)
        self.keep(
            centres=np.stack([sites.site_points[role] for role in roles], 1).ravel(),
            centre_rows=(present * np.arange(1, len(roles) + 1)).ravel() * table[0].size,
            centre_places=places.repeat(len(roles)),
            partners=partners,
            partner_rows=sites.point_types[partners] * len(SEPARATIONS) - SEPARATIONS[0],
            partner_places=places[sites.point_residues[partners]],
            table=np.concatenate([0 * table[:1], table]).ravel(),
        )

    def forward(self, points: Tensor, skin: float = 0.0) -> Neighbours:
        """The pairs within the cutoff and `skin`, in Å, among points (3, conformers, points)."""
        centres = points.detach().index_select(2, self.centres)
        rows, found = find_pairs(centres, points.detach().index_select(2, self.partners), self.cutoff + skin)
        centre = rows % len(self.centres)
        separation = self.partner_places.take(found) - self.centre_places.take(centre)
        cell = self.centre_rows.take(centre) + self.partner_rows.take(found)
        kinds = self.table.take(cell + separation.clamp(SEPARATIONS[0], SEPARATIONS[-1]))
        return pack_pairs(rows, self.partners.take(found), kinds, centres.shape[1:])
