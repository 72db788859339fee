"""Runs over time: the folder and the branch that hold them, and the steps in their series."""
