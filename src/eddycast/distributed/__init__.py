"""The workers of one job: how they are started, and what they exchange."""
