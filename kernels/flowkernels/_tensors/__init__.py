"""Shapes, element types and tensors, and their way to and from a TensorProto."""
