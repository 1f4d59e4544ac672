"""Statistics over time, which one long run of the reference is enough to judge."""
