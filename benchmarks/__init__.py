"""Benchmarks. Run each from the repository's root, as `python -m benchmarks.GROUP.NAME`."""
