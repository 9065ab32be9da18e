"""Compares raddle with JAX, PyTorch, Numba and NumPy. See `python -m benchmarks.compare --help`."""
