"""Solve the 2D Euler equations of an ideal gas, by finite volumes.

It takes HLLC fluxes between MC-limited slopes of (rho, ux, uy, p), and SSP-RK2 steps. States are
`(batch, 4, y, x)` with channels (rho, mx, my, E), on square cells, and x spans [0, 1].
"""
