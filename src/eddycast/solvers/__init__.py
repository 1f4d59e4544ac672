"""Numerical solvers for the benchmark flows."""
