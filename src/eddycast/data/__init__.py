"""Time windows for training and sampling: their frames, splits and augmentation."""
