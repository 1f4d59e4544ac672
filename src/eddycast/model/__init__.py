"""A trained model: in scaled tensors (Model), in physical units (Surrogate), and on disk."""
