"""Holds what runs as a Python starts, when this folder is on its path."""
