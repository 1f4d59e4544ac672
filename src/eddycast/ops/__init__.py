"""Tensor mathematics, noise, and the choice of device."""
