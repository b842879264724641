"""Measurements, one command each. See docs/benchmarks.md."""
