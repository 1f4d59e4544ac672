"""Read data in every format as one kind of Series, and write outputs."""
