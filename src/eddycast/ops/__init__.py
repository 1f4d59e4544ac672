"""Small tensor tools: Fourier transforms, conditions, symmetries, noise and devices."""
