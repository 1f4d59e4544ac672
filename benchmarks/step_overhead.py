"""A whole training step, against a replay of only its convolutions and matrix products."""

import statistics

import torch
from common import machine, print_table, seconds, trainer
from torch.utils._python_dispatch import TorchDispatchMode

PRODUCTS = {"convolution", "convolution_backward", "mm", "addmm", "bmm", "baddbmm"}
ROUNDS = 40


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket.__name__
        if name in PRODUCTS or "scaled_dot_product" in name:
            self.calls.append((operator, args, kwargs or {}))
        return operator(*args, **(kwargs or {}))

    @torch.no_grad()
    def replay(self):
        for operator, args, kwargs in self.calls:
            operator(*args, **kwargs)


def main():
    run = trainer(steps=1500)
    with Recorder() as recorder:
        run.step()
    rounds = [(seconds(run.step), seconds(recorder.replay)) for _ in range(ROUNDS)]
    step, products = (1000 * statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"{machine()}, {run.model.dtype}; medians of {ROUNDS} alternating rounds")
    print_table(
        ["step (ms)", "its products alone (ms)", "ratio"],
        [[round(step), round(products), step / products]],
    )


if __name__ == "__main__":
    main()
