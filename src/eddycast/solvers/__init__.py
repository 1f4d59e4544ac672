"""The flow solvers each have a compiled path for CPUs and a torch path for accelerators."""
