"""TensorFlow's core microbenchmarks, one module per family. NOTICE credits their authors."""
