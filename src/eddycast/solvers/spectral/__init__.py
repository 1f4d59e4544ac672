"""Solve incompressible flow on the periodic unit square or cube, by spectral viscosity.

    dû/dt = -P[(u·∇u)^] - (4π² viscosity |n|² + (0.05 / N) max(0, |n|² - N)) û

for integer wavevectors n, with P the Leray projection. Products are dealiased by 3/2 padding, and
time advances by SSP-RK3. States are `(batch, component, [z,] y, x)`, components in x, y, z order.
"""
