"""PDB and mmCIF files, through gemmi."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from os import PathLike
from typing import NamedTuple

import gemmi
import numpy as np
import torch

from csrestraint.errors import InputError
from csrestraint.io.structure_checks import check_coordinates, check_repeats, report_oddities
from csrestraint.io.structure_syntax import parse_structures
from csrestraint.structure.assembly import Group, assemble_topology
from csrestraint.structure.structure import Structure

logger = logging.getLogger(__name__)

_LABEL = np.dtype([("chain", "S16"), ("number", "i4"), ("icode", "S1"), ("residue", "S8"), ("atom", "S8")])


class _Model(NamedTuple):
    labels: np.ndarray  # (atoms,) of _LABEL
    hetero: np.ndarray  # (atoms,)
    coords: np.ndarray  # (atoms, 3) in Å
    cell: gemmi.UnitCell


def read_structure(path: str | PathLike, *, chains: Iterable[str] | None = None) -> Structure:
    """Read a PDB or mmCIF file, gzipped or not.

    The result has the first alternate location of each residue, and the atoms that all models have.
    What is left out is logged.

    Args:
        chains: keep only these chains.
    """
    models = _read_models(path, chains)
    return _build(path, _common_atoms(path, models))


def read_model_runs(
    path: str | PathLike, *, chains: Iterable[str] | None = None
) -> Iterator[tuple[range, Structure | InputError]]:
    """Read a file as runs of models with the same atoms, so that one bad model spoils no other.

    Yields:
        The run's model numbers, from 1, and its structure or the reason that it has none.
    """
    try:
        models = _read_models(path, chains)
    except InputError as error:
        yield range(1, 2), error
        return

    def build(start: int, stop: int) -> Iterator[tuple[range, Structure | InputError]]:
        try:
            yield range(start + 1, stop + 1), _build(path, models[start:stop], first=start + 1)
        except InputError as error:
            if stop - start == 1:
                yield range(stop, stop + 1), error
            else:
                yield from build(start, (start + stop) // 2)
                yield from build((start + stop) // 2, stop)

    for _, run in groupby(range(len(models)), key=lambda place: models[place].labels.tobytes()):
        places = list(run)
        yield from build(places[0], places[-1] + 1)


def _chain_names(model: gemmi.Model) -> Iterator[tuple[bytes, int]]:
    """Each residue's chain name and atom count. Chains told apart only by segment or TER get a name each."""
    segments = {
        residue.segment for chain in model if not chain.name for residue in chain if residue.find_atom("CA", "*")
    }
    taken: dict[str, set[str]] = {}
    for chain in model:
        for segment, run in groupby(chain, key=lambda residue: residue.segment):
            residues = list(run)
            numbers = {str(r.seqid) for r in residues if r.find_atom("N", "*") and r.find_atom("CA", "*")}
            name = stem = chain.name or (segment if len(segments) > 1 else "")
            copy = 1
            while not numbers.isdisjoint(taken.setdefault(name, set())):
                copy += 1
                name = f"{stem}-{copy}".lstrip("-")
            taken[name] |= numbers
            yield from ((name.encode(), len(residue)) for residue in residues)


def _flatten(path: str | PathLike) -> Iterator[tuple[gemmi.Model, _Model, np.ndarray]]:
    """Each model as gemmi has it, as arrays, and the alternate location (atoms,) of each atom."""
    for parsed in parse_structures(path):
        try:
            flat = gemmi.FlatStructure(parsed)
        except RuntimeError as error:
            raise InputError(f"{path}: {error}; shorten names to 7 characters") from None
        flat.strings_as_numbers = False
        ends = np.cumsum([0, *(model.count_atom_sites() for model in parsed)])
        labels = np.zeros(ends[-1], _LABEL)
        labels["chain"], labels["number"], labels["icode"] = flat.chain_ids, flat.resnums, flat.icodes.view("S1")
        labels["residue"], labels["atom"] = flat.residue_names, flat.atom_names
        hetero, coords, cell = (
            flat.het_flags == ord("H"),
            flat.pos.astype(np.float32),
            gemmi.UnitCell(*parsed.cell.parameters),
        )
        for model, part in zip(parsed, map(slice, ends, ends[1:]), strict=True):
            yield model, _Model(labels[part], hetero[part], coords[part], cell), flat.altlocs[part]


def _read_models(path: str | PathLike, chains: Iterable[str] | None) -> list[_Model]:
    wanted = None if chains is None else [chain.encode() for chain in ([chains] if isinstance(chains, str) else chains)]
    models, last_key, alternates = [], None, 0
    for parsed, model, altlocs in _flatten(path):
        key = model.labels.tobytes(), altlocs.tobytes()
        if key != last_key:
            last_key, named = key, model.labels.copy()
            names = list(_chain_names(parsed))
            named["chain"] = np.repeat([name for name, _ in names], [size for _, size in names]) if names else b""
            keep = _first_alternate(named, altlocs)
            alternates = max(alternates, int((~keep).sum()))
            if wanted is not None:
                _require_chains(path, wanted, named["chain"])
                keep &= np.isin(named["chain"], wanted)
            named = named[keep]
        models.append(_Model(named, model.hetero[keep], model.coords[keep], model.cell))
    if not any(len(model.labels) for model in models):
        raise InputError(f"{path}: holds no atoms; give a PDB or mmCIF file")
    if alternates:
        logger.warning(f"{path}: kept the first alternate location of each residue, leaving out {alternates} atoms")
    return models


def _require_chains(path: str | PathLike, wanted: Sequence[bytes], present: np.ndarray) -> None:
    known = dict.fromkeys(present.tolist())
    for chain in wanted:
        if known and chain not in known:
            choices = ", ".join(repr(name.decode()) for name in known)
            raise InputError(f"{path}: has no chain {chain.decode()!r}; choose among {choices}")


def _starts(labels: np.ndarray, *fields: str) -> np.ndarray:
    """(atoms,) whether the atom differs from the one before it in any of these fields."""
    changed = np.ones(len(labels), bool)
    changed[1:] = np.any([labels[field][1:] != labels[field][:-1] for field in fields], 0)
    return changed


def _first_alternate(labels: np.ndarray, altlocs: np.ndarray) -> np.ndarray:
    """(atoms,) whether to keep the atom: the first of each name, in the first residue at each position."""
    keep, seen = np.ones(len(labels), bool), set()
    position = _starts(labels, "chain", "number", "icode").cumsum()
    first_name = labels["residue"][np.searchsorted(position, position)]
    for atom in np.flatnonzero(altlocs):
        if labels["atom"][atom][:1].isdigit() and chr(altlocs[atom]).isdigit():
            continue  # Rosetta lets hydrogen names such as 1HG2 run into this column
        key = position[atom], labels["atom"][atom]
        keep[atom] = key not in seen and labels["residue"][atom] == first_name[atom]
        seen.add(key)
    return keep


def _common_atoms(path: str | PathLike, models: list[_Model]) -> list[_Model]:
    """The models cut to the atoms that all have, in the order of the first."""
    if all(model.labels is models[0].labels for model in models):
        return models
    places = []
    for model in models:
        repeats: Counter = Counter()
        place = {}
        for atom, label in enumerate(model.labels.tolist()):
            repeats[label] += 1
            place[label, repeats[label]] = atom
        places.append(place)
    common = [key for key in places[0] if all(key in place for place in places)]
    if lost := len(set().union(*places)) - len(common):
        logger.warning(f"{path}: left out {lost} atoms that some models lack")
    picks = [np.array([place[key] for key in common], int) for place in places]
    return [_Model(m.labels[at], m.hetero[at], m.coords[at], m.cell) for m, at in zip(models, picks, strict=True)]


def _build(path: str | PathLike, models: list[_Model], first: int = 1) -> Structure:
    labels, hetero = models[0].labels, models[0].hetero
    coords = np.stack([model.coords for model in models])
    starts = np.flatnonzero(_starts(labels, "chain", "number", "icode", "residue")).tolist()
    groups = [
        Group(chain.decode(), number, icode.decode().strip(), name.decode().upper(), range(*atoms), hetero[atoms[0]])
        for (chain, number, icode, name, _), atoms in zip(
            labels[starts].tolist(), pairwise([*starts, len(labels)]), strict=True
        )
    ]
    try:
        names = [name.decode().upper() for name in labels["atom"].tolist()]
        topology, others = assemble_topology(groups, names, coords)
        check_repeats(path, groups, names, coords[0])
        check_coordinates(topology, coords, models[0].cell, first)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    structure = Structure(topology, torch.from_numpy(coords))
    report_oddities(path, structure, others)
    return structure
