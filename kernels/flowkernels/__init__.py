"""Compiled tensor kernels and a dataflow runtime."""
