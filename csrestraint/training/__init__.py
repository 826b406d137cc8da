"""Fitting predictors to a corpus of structures and shifts."""
