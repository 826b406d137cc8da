"""Atoms placed from the backbone, so that a file scores the same with and without them.

Every argument and result is a position, (3, ...) in Å.
"""

from torch import Tensor

from csrestraint.geometry.vectors import cross, unit

NH_LENGTH = 1.01
CH_LENGTH = 1.09
CC_LENGTH = 1.53

# An α substituent's direction, along the outer bisector of N-CA-C and out of that plane.
_ALONG_BISECTOR = 0.6
_OUT_OF_PLANE = 0.8


def place_amide_proton(previous_c: Tensor, n: Tensor, ca: Tensor) -> Tensor:
    """H on the outer bisector of C-N-CA."""
    return n + NH_LENGTH * unit(unit(n - previous_c) + unit(n - ca))


def place_alpha_substituents(n: Tensor, ca: Tensor, c: Tensor, beta_length: Tensor) -> tuple[Tensor, Tensor]:
    """HA, and the other substituent of an L-amino acid at `beta_length` (...): CB, or glycine's second HA."""
    from_n, from_c = unit(ca - n), unit(ca - c)
    along = _ALONG_BISECTOR * unit(from_n + from_c)
    across = _OUT_OF_PLANE * unit(cross(from_n, from_c))
    return ca + CH_LENGTH * (along - across), ca + beta_length * (along + across)
