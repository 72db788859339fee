"""Rebuilds the source tree and the environment that a baseline was measured on."""
