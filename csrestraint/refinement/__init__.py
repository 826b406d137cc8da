"""Refinement in torsion space."""
