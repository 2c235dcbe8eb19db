"""Benchmarks on models that the project did not write. Run them with `make bench`."""
