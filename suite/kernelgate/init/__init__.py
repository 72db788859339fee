"""The files that `kernelgate init` gives a project."""
