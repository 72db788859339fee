"""Runs cases in fresh worker processes and turns their slices into results."""
