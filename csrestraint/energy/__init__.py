"""SCOPE and the statistical terms beyond it."""
