import numpy as np
import pytest
from proteins import ubiquitin, with_copy, with_cysteines

import csrestraint as csr


def columns(structure):
    """Atom names, residue names, residue numbers and chains, with one entry for each atom."""
    rows = [(c.atom.name, c.residue.name, c.residue.seqid.num, c.chain.name) for c in structure[0].all()]
    return [list(column) for column in zip(*rows, strict=True)]


def assert_same_protein(ours, theirs):
    assert ours.residues == theirs.residues and ours.disulfides == theirs.disulfides
    for name in ("atom_index", "linked", "oxidised"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))


def test_names_alone_give_the_topology_of_the_file(protein):
    """Ubiquitin has Gly-Gly and Gln-Gln, and its file has waters."""
    atoms, residues, *_ = columns(ubiquitin())
    padded = [f" {name.lower()} " for name in [*atoms, "O", "O"]]
    assert_same_protein(csr.topology_from_names(padded, np.array([*residues, "HOH", "HOH"])), protein.topology)


def test_numbers_and_chains_mark_breaks(read, caplog):
    structure = with_copy(ubiquitin())
    del structure[0][0][26:29]
    ours = csr.topology_from_names(*columns(structure))
    assert "the chain breaks before: A:30" in caplog.text
    assert_same_protein(ours, read(structure).topology)


def test_a_chain_ends_at_its_last_oxygen():
    atoms, residues, *_ = columns(with_copy(ubiquitin()))
    assert np.flatnonzero(~csr.topology_from_names(atoms, residues).linked).tolist() == [0, 76]


def test_disulfides_come_from_coordinates_or_names(read):
    structure = with_cysteines(ubiquitin(), bonded=True)
    bonded, (atoms, residues, *_) = read(structure), columns(structure)
    assert bonded.topology.disulfides
    assert_same_protein(csr.topology_from_names(atoms, residues, coords=bonded.coords[0]), bonded.topology)
    assert not csr.topology_from_names(atoms, residues).oxidised.any()
    assert csr.topology_from_names(atoms, [name.replace("CYS", "CYX") for name in residues]).oxidised.sum() == 2


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((["N", "CA", "C"], ["GLY"]), {}, "1 entries for 3 atoms"),
        ((["N", "CA", "C"], "GLY"), {}, "one string"),
        ((["N", "CA", "C"], ["GLY"] * 3, ["1A"] * 3), {}, "whole numbers"),
        ((["N", "CA", "C"] * 2, ["GLY"] * 6, [1] * 6), {}, "CA twice"),
        ((["O"], ["HOH"]), {}, "no amino acid"),
        (([], []), {}, "no amino acid"),
        ((["N", "CA", "C"], ["GLY"] * 3), {"coords": np.zeros((2, 3))}, "shape"),
        ((["N", "CA", "C"], ["GLY"] * 3), {"coords": 0.1 * np.eye(3)}, "nanometres"),
    ],
)
def test_bad_lists_are_explained(arguments, options, cause):
    with pytest.raises(csr.InputError, match=cause):
        csr.topology_from_names(*arguments, **options)
