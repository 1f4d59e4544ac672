"""The one training loop. It is silent: the caller sees each step and may stop after any."""

import copy
import math
import time
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor, nn

from eddycast.core.errors import Diverged
from eddycast.data.windows import TrainingWindows
from eddycast.distributed.world import World
from eddycast.model.model import Model
from eddycast.ops.device import keep_freed_memory, pick_device
from eddycast.ops.noise import Stream, keyed_rng
from eddycast.training.accumulation import Passes
from eddycast.training.batches import VALIDATION_BATCHES, training_batch, validation_batch
from eddycast.training.budget import Budget
from eddycast.training.building import new_model
from eddycast.training.optimizers import make_optimizers
from eddycast.training.options import TrainOptions
from eddycast.training.status import State, Status

# The weight of step t in the average grows as t^16, so the window is always about the last 6%.
AVERAGING_POWER = 16
# Reading the loss makes the host wait for an accelerator.
LOSS_INTERVAL = 10
# A loss starts near 1. A run has diverged once it is this many times that, for so many steps.
BLOWN_UP, PATIENCE = 4.0, 50


class Trainer:
    def __init__(
        self, pairs: TrainingWindows, options: TrainOptions, world: World | None = None
    ) -> None:
        self.options, self.pairs = options, pairs
        self.world = world = world or World(pick_device(options.device))
        self.training, self.validation = split_windows(pairs, options)
        first = options.for_prior()
        self.prior = Trainer(pairs, first, world) if first else None
        """The run that comes first, on the same split, if the method has a frozen network."""
        # With many runs the network does better alone, as it has no ghosts of fronts to undo.
        linear = options.linear and pairs.splits_in_time
        self.model = new_model(self.training, self.validation, options, linear, world)
        self.passes = Passes.plan(self.model, self.training, options, world)
        self.averaged = copy.deepcopy(self.model)
        self.kept = copy.deepcopy(self.model)
        """The averaged weights at their lowest validation loss: small data sets overfit."""
        self.model.network.train()
        self.optimizers = make_optimizers(self.model.network, options, self.model.dtype)
        self.status = Status(Budget.of(options))
        self._weights: list[Tensor] = list(self.model.network.parameters())
        self._averages: list[Tensor] = list(self.averaged.network.parameters())
        models = {"current": self.model, "averaged": self.averaged, "kept": self.kept}
        self._networks = nn.ModuleDict({name: model.network for name, model in models.items()})
        self.good = State.of(self.status, self._networks, self.optimizers)
        """The latest state whose weights were seen to give a sound loss."""
        if self.model.device.type == "cpu":
            keep_freed_memory()

    def run(self) -> Iterator[Status]:
        """Train until the budget is spent, yielding after every step. The prior's come first."""
        if self.prior:
            yield from self.prior.run()
            for model in (self.model, self.averaged, self.kept):
                model.prior = self.prior.best.network
        status = self.status
        began = time.perf_counter() - status.elapsed
        losses: list[Tensor] = []
        while not status.is_finished:
            losses.append(self.step())
            status.elapsed = self.world.all_reduce_max(time.perf_counter() - began)
            status.budget.observe(status.step, status.elapsed)
            if status.is_finished or status.step % LOSS_INTERVAL == 0 or status.loss is None:
                status.loss = float(torch.stack(losses).mean())
                losses.clear()
            if status.is_finished or status.step == status.next_validation:
                self._validate()
            if status.is_finished:
                self.confirm()
            yield status

    def step(self) -> Tensor:
        """One update of the weights and of their average. Returns the batch's loss."""
        status, loss = self.status, self._training_loss()
        if status.step % LOSS_INTERVAL == 0:
            self._judge(float(loss))
        torch.nn.utils.clip_grad_norm_(self._weights, 1.0, foreach=True)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = optimizer.defaults["lr"] * status.budget.rate_factor(status.step)
            optimizer.step()
            optimizer.zero_grad()
        status.step += 1
        with torch.no_grad():
            share = _newest_share(status.step, self.options.average_decay)
            torch._foreach_lerp_(self._averages, self._weights, share)
        return loss

    @property
    def best(self) -> Model:
        return self.kept if self.status.best else self.averaged

    @torch.no_grad()
    def confirm(self) -> None:
        """Make the present state the `good` one, if it is."""
        current = self.prior if self.prior and not self.prior.status.is_finished else self
        if current.status.step:
            current._judge(float(current._training_loss()))

    def restore(self, state: State) -> None:
        state.put_into(self._networks, self.optimizers)
        self.model.zero_grad()
        self.status, self.good = copy.deepcopy(state.status), state

    @torch.no_grad()
    def loss_on(self, pairs: TrainingWindows) -> float:
        """Of the averaged weights, with the same pairs and noise every time."""
        batches = partial(validation_batch, pairs, self.options.batch_size, self.options.seed)
        losses = [
            self.passes.loss(self.averaged, partial(batches, index), index)
            for index in range(VALIDATION_BATCHES)
        ]
        return float(torch.stack(losses).mean())

    def _training_loss(self) -> Tensor:
        options, step = self.options, self.status.step
        batch = partial(training_batch, self.training, options.batch_size, options.seed, step)
        return self.passes.loss(self.model, batch, step)

    def _validate(self) -> None:
        status = self.status
        status.next_validation = status.step + max(50, status.step // 8)
        if not len(self.validation):
            return
        entry = status.step, self.loss_on(self.validation)
        if not math.isfinite(entry[1]):
            raise self._diverged()
        status.validation_losses.append(entry)
        if status.best == entry:
            self.kept.load_state_dict(self.averaged.state_dict())

    def _judge(self, loss: float) -> None:
        """`loss` is that of the present weights. One large loss may be only an unusual batch."""
        status = self.status
        if not math.isfinite(loss):
            raise self._diverged()
        status.first_loss = status.first_loss or loss
        limit = BLOWN_UP * max(1.0, status.first_loss)
        lately_sound = abs(status.loss or 0.0) <= limit
        if abs(loss) <= limit or (status.is_finished and lately_sound):
            self.good = State.of(status, self._networks, self.optimizers)
        elif not lately_sound and (
            status.is_finished or status.step >= self.good.status.step + PATIENCE
        ):
            raise self._diverged()

    def _diverged(self) -> Diverged:
        return Diverged(
            f"the loss diverged by step {self.status.step}; lower learning_rate and muon_rate"
        )


def split_windows(
    pairs: TrainingWindows, options: TrainOptions
) -> tuple[TrainingWindows, TrainingWindows]:
    """The pairs to train on, and those held out."""
    training, validation = pairs.split(options.validation, keyed_rng(options.seed, Stream.SPLIT))
    if options.pairs:
        training = training.subset(options.pairs, keyed_rng(options.seed, Stream.SUBSET))
    return training, validation


def _newest_share(step: int, decay: float | None) -> float:
    """The weight of the newest step in the average. The random start never has any."""
    if decay is None:
        return 1 - (1 - 1 / step) ** (AVERAGING_POWER + 1)
    return (1 - decay) / (1 - decay**step)
