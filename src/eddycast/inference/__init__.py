"""Ensembles from a trained model, with the checks on their inputs."""
