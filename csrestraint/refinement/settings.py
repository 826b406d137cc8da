"""The weights of refinement's terms."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """Energies are in kT. The defaults were set on pairs of NMR and crystal structures in the training corpus."""

    shifts: float = 0.5  # on χ²
    shift_statistics: float = 1.0  # how far the shifts sharpen the torsion statistics
    backbone: float = 1.0
    side_chains: float = 1.0
    contacts: float = 1.7
    backbone_bonds: float = 2.0
    repulsion: float = 6.0  # kT/Å²
    tether: float = 1.0  # kT/Å² on each CA, near its start
    tether_reach: float = 1.5  # Å beyond which the tether's pull fades
    memory: float = 1.0  # for each torsion that stays in its starting well
    rotamer_memory: float = 1.0
    rounds: int = 3
    steps: int = 60
    tolerance: float = 0.25
    last_steps: int = 120
    last_tolerance: float = 0.06
    spring: float = 12.0
    stiff: float = 60.0
    least_gain: float = -1.0
    pack_temperature: float = 1.0
    pack_contacts: float = 1.0
    pack_repulsion: float = 0.5
    hop_bias: float = 0.0
