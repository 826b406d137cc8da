"""Fit weights/ranker.safetensors on compact decoys of the corpus's small crystal structures."""

import zlib
from dataclasses import replace

import numpy as np
import torch
from fitting import ship, start
from scipy.stats import spearmanr

import csrestraint as csr
from csrestraint.decoys import backbone_atoms
from csrestraint.energy.ranker import RankerNetwork
from csrestraint.geometry.superposition import rmsd
from csrestraint.prediction.weights import load_network, make_network
from csrestraint.refinement.compact_decoys import RELAXATION, compact_decoys

RESIDUES, MOST_PROTEINS, DECOYS = range(45, 116), 140, 12
EPOCHS, SHIFT_WEIGHT = 40, 0.25


def choose(labelled):
    """One unbroken crystal structure from each cluster."""
    chosen = {
        example.row.cluster: example
        for example, method in labelled
        if method == "xray" and len(example.topology.residues) in RESIDUES and example.topology.linked[1:].all()
    }
    return list(chosen.values())[:MOST_PROTEINS]


def decoy_set(example):
    """Decoys and their backbone RMSD in Å. Sets are relaxed differently, as those of different programs are."""
    torch.manual_seed(zlib.crc32(example.row.entry.encode()))
    attraction, statistics, effort = torch.rand(3).tolist()
    settings = replace(RELAXATION, contacts=0.2 + 1.3 * attraction**2, backbone=0.2 + 0.8 * statistics)
    sizes = 0.5 * 18 ** ((torch.arange(DECOYS) + torch.rand(DECOYS)) / DECOYS)
    decoys = compact_decoys(example.topology, example.coords, sizes, settings, steps=int(22 + 20 * effort))
    backbone = backbone_atoms(example.topology)
    return decoys, rmsd(decoys[:, backbone], example.coords[backbone])


def blind_member(ensemble, cluster):
    """The member of the shift predictor that has not seen this cluster."""
    fold = next(k for k, clusters in enumerate(ensemble.training_record["left_out"]) if cluster in clusters)
    member, parameters = make_network(replace(ensemble.config, members=1)), dict(ensemble.named_parameters())
    state = ensemble.state_dict().items()
    member.load_state_dict({name: value[fold, None] if name in parameters else value for name, value in state})
    return member.requires_grad_(False).eval()


@torch.no_grad()
def describe(example, decoys, distances, ensemble):
    """The network's arguments, χ² for each residue, and the logarithm of the RMSD."""
    ranker = csr.Ranker(example.topology, RankerNetwork())
    member = blind_member(ensemble, example.row.cluster)
    chi2 = csr.ShiftRestraint(example.topology, csr.read_shifts(example.row.shifts), member, skin=0)(decoys)
    arguments = RankerNetwork.inputs(ranker.terms(decoys)), ranker.statistics.types
    return arguments, chi2 / len(example.topology.residues), (distances + 0.5).log()


def centred(values):
    """Models are only ever compared with others of the same protein."""
    return values - values.mean()


def fit(sets, epochs=EPOCHS, decay=0.5):
    network = RankerNetwork()
    inputs = torch.cat([arguments[0].flatten(0, 1) for arguments, *_ in sets])
    network.means.copy_(inputs.mean(0))
    network.spreads.copy_(inputs.std(0))
    correction = [*network.hidden.parameters(), *network.output.parameters(), network.identity.weight]
    groups = [{"params": correction, "weight_decay": decay}, {"params": network.linear.parameters(), "weight_decay": 0}]
    optimiser = torch.optim.AdamW(groups, 0.02)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, epochs)
    for _ in range(epochs):
        for batch in torch.randperm(len(sets)).split(4):
            misses = torch.cat([centred(network(*sets[k][0]).mean(1) - sets[k][2]) for k in batch])
            optimiser.zero_grad()
            torch.nn.functional.smooth_l1_loss(misses, torch.zeros_like(misses), beta=0.2).backward()
            optimiser.step()
        schedule.step()
    network.requires_grad_(False)
    rows = [map(centred, (network(*arguments).mean(1), chi2, target)) for arguments, chi2, target in sets]
    energy, chi2, target = map(torch.cat, zip(*rows, strict=True))
    slopes = torch.linalg.lstsq(torch.stack([energy, chi2], 1), target[:, None]).solution[:, 0]
    network.scale.fill_(SHIFT_WEIGHT * slopes[0] / slopes[1])
    return network


def correlations(network, sets):
    """The mean Spearman correlation with RMSD of the energy, of χ², and of the two together."""
    rows = [(network(*arguments).mean(1), SHIFT_WEIGHT * chi2, target) for arguments, chi2, target in sets]
    return np.mean([[spearmanr(s, target)[0] for s in (e, chi2, e + chi2)] for e, chi2, target in rows], 0)


def main():
    ensemble = load_network("accurate")
    fitted, held_out = (
        [describe(example, *decoy_set(example), ensemble) for example in choose(part)] for part in start(__doc__)
    )
    torch.manual_seed(0)
    network = fit(fitted)
    print("held-out Spearman of energy, χ² and both:", correlations(network, held_out).round(3))
    ship(network)


if __name__ == "__main__":
    main()
