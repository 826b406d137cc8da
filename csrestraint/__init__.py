"""NMR chemical shifts as a differentiable restraint on protein structure."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from csrestraint.decoys import make_decoys as make_decoys
    from csrestraint.energy.profile_network import ProfileNetwork as ProfileNetwork
    from csrestraint.energy.ranker import Ranker as Ranker
    from csrestraint.energy.scope import ScopeEnergy as ScopeEnergy
    from csrestraint.errors import InputError as InputError
    from csrestraint.fits import fit_of as fit_of
    from csrestraint.geometry.building import Builder as Builder
    from csrestraint.geometry.kinematics import Kinematics as Kinematics
    from csrestraint.geometry.torsions import TORSIONS as TORSIONS
    from csrestraint.geometry.torsions import torsion_angles as torsion_angles
    from csrestraint.io.shift_files import read_shifts as read_shifts
    from csrestraint.io.structure_files import read_structure as read_structure
    from csrestraint.io.structure_output import write_structure as write_structure
    from csrestraint.io.torsion_table import read_torsions as read_torsions
    from csrestraint.plots import plot_fit as plot_fit
    from csrestraint.plots import plot_scores as plot_scores
    from csrestraint.prediction.predictor import ShiftPredictor as ShiftPredictor
    from csrestraint.prediction.predictor import predict_shifts as predict_shifts
    from csrestraint.refinement.refiner import RefinementInterrupted as RefinementInterrupted
    from csrestraint.refinement.refiner import refine as refine
    from csrestraint.refinement.report import Refinement as Refinement
    from csrestraint.restraint import ShiftRestraint as ShiftRestraint
    from csrestraint.scoring import ModelScore as ModelScore
    from csrestraint.scoring import score_models as score_models
    from csrestraint.shifts.shift_list import Shift as Shift
    from csrestraint.shifts.shift_list import ShiftList as ShiftList
    from csrestraint.structure.from_names import topology_from_names as topology_from_names
    from csrestraint.structure.residues import NUCLEI as NUCLEI
    from csrestraint.structure.structure import Structure as Structure
    from csrestraint.structure.topology import Topology as Topology
    from csrestraint.training.trainer import train as train

# Loaded on first use, so that the command line starts without torch.
_HOMES = {
    "Builder": "geometry.building",
    "InputError": "errors",
    "Kinematics": "geometry.kinematics",
    "ModelScore": "scoring",
    "NUCLEI": "structure.residues",
    "ProfileNetwork": "energy.profile_network",
    "Ranker": "energy.ranker",
    "Refinement": "refinement.report",
    "RefinementInterrupted": "refinement.refiner",
    "ScopeEnergy": "energy.scope",
    "Shift": "shifts.shift_list",
    "ShiftList": "shifts.shift_list",
    "ShiftPredictor": "prediction.predictor",
    "ShiftRestraint": "restraint",
    "Structure": "structure.structure",
    "TORSIONS": "geometry.torsions",
    "Topology": "structure.topology",
    "fit_of": "fits",
    "make_decoys": "decoys",
    "plot_fit": "plots",
    "plot_scores": "plots",
    "predict_shifts": "prediction.predictor",
    "read_shifts": "io.shift_files",
    "read_structure": "io.structure_files",
    "read_torsions": "io.torsion_table",
    "refine": "refinement.refiner",
    "score_models": "scoring",
    "topology_from_names": "structure.from_names",
    "torsion_angles": "geometry.torsions",
    "train": "training.trainer",
    "write_structure": "io.structure_output",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
