"""Kernels that take and give NumPy arrays: the bfloat16 conversions and Split."""
