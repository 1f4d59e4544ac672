"""This package starts the workers of a job, and carries what they exchange."""
