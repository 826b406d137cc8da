"""Neighbour lists, in time and memory that grow linearly with the number of points."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

# A vector register of float32.
_SLOT_MULTIPLE = 8
# Below this many partners, comparing all pairs beats sorting them into cells.
_ALL_PAIRS_LIMIT = 1500
# Cells along an axis. Points past the last one share it, which costs time and loses no pair.
_CELLS = 2**12
# Centres searched at once, to bound the memory taken by rejected candidates.
_CHUNK = 4096


class Neighbours(NamedTuple):
    """Each centre's partners, padded to the longest list."""

    index: Tensor  # (..., centres, slots) which partner
    kind: Tensor  # (..., centres, slots) the pair's class; 0 in an empty slot


def gather_partners(values: Tensor, index: Tensor) -> Tensor:
    """(channels, ..., partners), (..., centres, slots) -> (channels, ..., centres, slots)."""
    flat = index.flatten(-2).expand(values.shape[0], *index.shape[:-2], -1)
    return values.gather(-1, flat).unflatten(-1, index.shape[-2:])


@torch.no_grad()
def find_pairs(centres: Tensor, partners: Tensor, cutoff: float) -> tuple[Tensor, Tensor]:
    """Every pair of finite points within `cutoff` Å.

    Args:
        centres: (3, ..., centres) in Å.
        partners: (3, ..., partners) in Å.

    Returns:
        (pairs,) each pair's centre, counted through all conformers and in rising order, and its partner.
    """
    conformers = math.prod(centres.shape[1:-1])
    centres = centres.reshape(3, conformers, centres.shape[-1])
    partners = partners.reshape(3, conformers, partners.shape[-1])
    search = _compare_all if partners.shape[-1] <= _ALL_PAIRS_LIMIT else _compare_in_cells
    rows, found = zip(*search(centres, partners, cutoff), strict=True)
    return torch.cat(rows), torch.cat(found)


def _compare_all(centres: Tensor, partners: Tensor, cutoff: float) -> list[tuple[Tensor, Tensor]]:
    count, pairs = centres.shape[-1], []
    conformers = max(1, _CHUNK // max(count, 1) // 4)
    for start in range(0, centres.shape[1], conformers):
        # Double precision, since the matrix product behind cdist cancels large squares.
        ends = (points[:, start : start + conformers].permute(1, 2, 0).double() for points in (centres, partners))
        row, partner = (torch.cdist(*ends) < cutoff).flatten(0, 1).nonzero().unbind(1)
        pairs.append((row + start * count, partner))
    return pairs


def _compare_in_cells(centres: Tensor, partners: Tensor, cutoff: float) -> list[tuple[Tensor, Tensor]]:
    device, count = centres.device, partners.shape[-1]
    middle = partners.nanmedian(-1, keepdim=True).values
    conformer = torch.arange(centres.shape[1], device=device)[:, None]

    def cell_keys(points: Tensor, lost: int) -> Tensor:
        x, y, z = ((points - middle) / cutoff + _CELLS / 2).nan_to_num().clamp(1, _CELLS - 2).long()
        keys = ((conformer * _CELLS + x) * _CELLS + y) * _CELLS + z
        return keys.where(points.isfinite().all(0), lost).flatten()

    keys, order = cell_keys(partners, lost=-(_CELLS**3)).sort(stable=True)
    homes = cell_keys(centres, lost=-2 * _CELLS**3)
    centres, partners = centres.flatten(1), partners.flatten(1)[:, order]
    # Three cells in a row along z have consecutive keys, so 27 cells are 9 runs of the sorted partners.
    steps = torch.tensor([(x * _CELLS + y) * _CELLS for x in (-1, 0, 1) for y in (-1, 0, 1)], device=device)
    pairs = []
    for start in range(0, max(len(homes), 1), _CHUNK):
        runs = (homes[start : start + _CHUNK, None] + steps).flatten()
        first = torch.searchsorted(keys, runs - 1)
        sizes = torch.searchsorted(keys, runs + 2) - first
        run = torch.repeat_interleave(sizes)
        place = torch.arange(len(run), device=device) + (first + sizes - sizes.cumsum(0)).index_select(0, run)
        row = (torch.arange(len(runs), device=device) // len(steps) + start).index_select(0, run)
        squares = sum(
            (a.index_select(0, row) - b.index_select(0, place)).square()
            for a, b in zip(centres, partners, strict=True)
        )
        near = torch.as_tensor(squares < cutoff**2).nonzero().squeeze(1)
        pairs.append((row[near], order[place[near]] % count))
    return pairs


def pack_pairs(rows: Tensor, partners: Tensor, kinds: Tensor, shape: torch.Size) -> Neighbours:
    """Lay pairs (pairs,) out in slots for centres of `shape`, leaving out those of kind 0."""
    kept = kinds.nonzero().squeeze(1)
    rows, partners, kinds = rows[kept], partners[kept], kinds[kept]
    counts = torch.bincount(rows, minlength=max(shape.numel(), 1))
    slots = max(1, math.ceil(int(counts.max()) / _SLOT_MULTIPLE)) * _SLOT_MULTIPLE
    place = rows * slots + torch.arange(len(rows), device=rows.device) - (counts.cumsum(0) - counts)[rows]
    index, kind = (
        values.new_zeros(shape.numel() * slots).scatter_(0, place, values).view(*shape, slots)
        for values in (partners, kinds)
    )
    return Neighbours(index, kind)
