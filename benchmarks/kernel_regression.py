"""Kernel ridge regression from a start to its outcome, with its residuals as noise."""

import itertools

import torch


def kernel_members(starts, ends, asked, seed=0):
    """Return a member for each of the `asked` starts. All are `(run, field, *space)`.

    The Gaussian kernel's width and the ridge are those with the least leave-one-out error.
    """
    cells = (0, *range(2, starts.ndim))
    centre, mean, unit = starts.mean(0), ends.mean(0), ends.std(cells, keepdim=True)
    scale = (starts - centre).std(cells, keepdim=True).clamp(min=1e-9)
    known, new = (((x - centre) / scale).flatten(1) for x in (starts, asked))
    squares, targets = torch.cdist(known, known) ** 2, ((ends - mean) / unit).flatten(1)

    def fit(sharpness, ridge):
        kernel = torch.exp(-sharpness * squares / squares.median())
        inverse = torch.linalg.inv(kernel + ridge * torch.eye(len(kernel)))
        weights = inverse @ targets
        return sharpness, weights, weights / inverse.diag()[:, None]

    fits = itertools.starmap(fit, itertools.product((0.3, 1, 3), (0.03, 0.1, 0.3, 1)))
    sharpness, weights, residuals = min(fits, key=lambda x: x[2].square().mean())
    kernel = torch.exp(-sharpness * torch.cdist(new, known) ** 2 / squares.median())
    picks = torch.randperm(len(known), generator=torch.Generator().manual_seed(seed))[: len(new)]
    return mean + unit * (kernel @ weights + residuals[picks]).view(-1, *mean.shape)
