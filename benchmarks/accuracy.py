"""Errors of the shipped predictors beside their peers, and the predicted-against-measured figure."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from peers import TestSet, read_test_set

from csrestraint import NUCLEI
from csrestraint.defaults import DEFAULT_PREDICTOR, PREDICTORS


def print_table(name: str, test_set: TestSet) -> None:
    print(f"\n{name}: {len(test_set.structures)} proteins, {len(test_set.ids):,} shifts; MAE / RMSD in ppm\n")
    print("| |", " | ".join(NUCLEI), "| MAE over best peer's | Within σ |")
    print("|---" * (len(NUCLEI) + 3) + "|")
    best = np.min([test_set.means(np.abs(test_set.errors(shifts))) for shifts in test_set.peers.values()], 0)
    ours = {f"`{predictor}`": test_set.predict(predictor) for predictor in PREDICTORS}
    for tool, (shifts, sigmas) in (
        ours | {peer.upper(): (shifts, None) for peer, shifts in test_set.peers.items()}
    ).items():
        errors = test_set.errors(shifts)
        mae, rmsd = test_set.means(np.abs(errors)), test_set.means(errors**2) ** 0.5
        cells = " | ".join(f"{a:.3f} / {b:.2f}" for a, b in zip(mae, rmsd, strict=True))
        covered = "" if sigmas is None else f"{(np.abs(errors) < sigmas).mean():.0%}"
        print(f"| {tool} | {cells} | {(mae / best).mean():.3f} | {covered} |")


def draw(test_sets: list[TestSet], path: Path) -> None:
    errors = np.concatenate([each.errors(each.predict(DEFAULT_PREDICTOR)[0]) for each in test_sets])
    observed = np.concatenate([each.observed for each in test_sets])
    nuclei = np.concatenate([each.nuclei for each in test_sets])
    figure, panels = plt.subplots(2, 3, figsize=(10.5, 7.6), layout="constrained")
    for panel, nucleus in zip(panels.flat, NUCLEI, strict=True):
        measured, error = observed[nuclei == nucleus], errors[nuclei == nucleus]
        limits = measured.min(), measured.max()
        panel.hexbin(measured, measured + error, gridsize=70, bins="log", mincnt=1, extent=limits * 2, linewidths=0)
        panel.plot(limits, limits, color="black", linewidth=0.5)
        panel.set(title=f"{nucleus}: MAE {np.abs(error).mean():.2f} ppm, {len(error):,} shifts")
    figure.supxlabel("Measured, ppm")
    figure.supylabel(f"Predicted by {DEFAULT_PREDICTOR}, ppm")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="+", help="test set folders; see peers.py")
    parser.add_argument("--figure", type=Path)
    arguments = parser.parse_args()
    test_sets = {folder.name: read_test_set(folder) for folder in arguments.sets}
    for name, test_set in test_sets.items():
        print_table(name, test_set)
    if arguments.figure:
        draw(list(test_sets.values()), arguments.figure)


if __name__ == "__main__":
    main()
