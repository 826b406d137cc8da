"""Atoms placed from the backbone, so that a file scores the same with and without them.

Every argument and result is a position, (3, ...) in Å.
"""

import math

from torch import Tensor

from csrestraint.geometry.vectors import cross, dot, unit

NH_LENGTH = 1.01
CH_LENGTH = 1.09
CC_LENGTH = 1.53

# An α substituent's direction, along the outer bisector of N-CA-C and out of that plane.
_ALONG_BISECTOR = 0.6
_OUT_OF_PLANE = 0.8

_PEPTIDE_ANGLE = math.radians(121.7)  # C-N-CA
_ALPHA_ANGLE = math.radians(111.0)  # N-CA-C


def _near_unit(vector: Tensor, ideal_length: float) -> Tensor:
    """A unit vector in ideal geometry, within about 1% in real proteins, and shrinking as a bond angle opens to 180°.

    Exact normalisation would swing the placed atom wildly there, and the forces with it.
    """
    return vector * (math.sqrt(1 + 0.4 / ideal_length**2) * (dot(vector, vector) + 0.4).rsqrt())


def place_amide_proton(previous_c: Tensor, n: Tensor, ca: Tensor) -> Tensor:
    """H on the outer bisector of C-N-CA."""
    return n + NH_LENGTH * _near_unit(unit(n - previous_c) + unit(n - ca), 2 * math.cos(_PEPTIDE_ANGLE / 2))


def place_alpha_substituents(n: Tensor, ca: Tensor, c: Tensor, beta_length: Tensor) -> tuple[Tensor, Tensor]:
    """HA, and the other substituent of an L-amino acid at `beta_length` (...): CB, or glycine's second HA."""
    from_n, from_c = unit(ca - n), unit(ca - c)
    along = _ALONG_BISECTOR * _near_unit(from_n + from_c, 2 * math.cos(_ALPHA_ANGLE / 2))
    across = _OUT_OF_PLANE * _near_unit(cross(from_n, from_c), math.sin(_ALPHA_ANGLE))
    return ca + CH_LENGTH * (along - across), ca + beta_length * (along + across)
