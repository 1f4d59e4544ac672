"""The one training loop, with its batches, optimisers, budget and checkpoints."""
