"""Residue chemistry, topologies and structures."""
