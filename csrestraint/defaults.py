"""Choices that the library and the command line share. Importing this does not import torch."""

PREDICTORS = ("accurate", "fast", "sparta")
DEFAULT_PREDICTOR = "accurate"
FREE_SHARE = 0.05  # of the shifts, held out of a refinement
