"""The one training loop. It is silent: the caller sees each step and may stop after any."""

import copy
import itertools
import math
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from eddycast.core.errors import Diverged
from eddycast.data.dataset import prefetched
from eddycast.data.windows import TrainingWindows
from eddycast.distributed.world import World
from eddycast.model.model import Model
from eddycast.ops.batch import Batch
from eddycast.ops.device import keep_freed_memory, pick_device
from eddycast.ops.noise import Stream, keyed_rng
from eddycast.training.accumulation import Accumulation
from eddycast.training.batches import (
    VALIDATION_BATCHES,
    method_rng,
    training_batch,
    unrolled,
    validation_batch,
)
from eddycast.training.budget import Budget
from eddycast.training.building import new_critic, new_model, with_fitted_network
from eddycast.training.optimizers import make_optimizers
from eddycast.training.options import TrainOptions
from eddycast.training.preparation import Preparation, as_anomalies, split_windows
from eddycast.training.stability import TRIAL_STEPS, Stability, validation_rollouts
from eddycast.training.status import State, Status

# The weight of step t in the EMA grows as t^16, so its window is always about the last 6%.
EMA_POWER = 16
# Reading the loss makes the host wait for an accelerator.
LOSS_INTERVAL = 10
# A loss starts near 1. A run has diverged once it is this many times that, for so many steps.
BLOWN_UP, PATIENCE = 4.0, 50
# The validation loss does not see what a critic teaches, and rises a little as members learn it.
CRITIC_TOLERANCE = 1.08
# A record's held-out score is known only to this share, over its number of steps.
RECORD_DOUBT = 1.3
# With modes, a model is a good forecast from its first step on, and soon learns a short record by
# heart. So it takes this share of the rates, unless it has forcing, which only the network learns.
RECORD_RATE = 0.25


class Trainer:
    def __init__(
        self,
        windows: TrainingWindows,
        options: TrainOptions,
        world: World | None = None,
        prepared: Preparation | None = None,
    ) -> None:
        self.world = world = world or World(pick_device(options.device))
        if prepared is None:
            prepared = world.broadcast(partial(Preparation.of, windows, options))
            windows = prepared.windows(windows)
        self.windows, self.prepared = windows, prepared
        self.options = options = with_fitted_network(
            options, as_anomalies(windows, prepared.anomalies), world
        )
        self.training, self.validation = split_windows(windows, options)
        first = options.for_predictor()
        self.predictor = Trainer(windows, first, world, prepared) if first else None
        """This run comes first, on the same split, if the method has a frozen predictor."""
        self.status = Status(Budget.of(options), options.carry, options.pushforward or 0)
        self._build()
        if self.model.device.type == "cpu":
            keep_freed_memory()

    def _build(self) -> None:
        """Make the models and their optimizers anew, for the carry that the status names."""
        options, world, carries = self.options, self.world, self.status.carry != "state"
        split = self.training, self.validation
        self.model = new_model(
            *split, options, self.prepared, self.windows.is_record, carries, world
        )
        self.accumulation = Accumulation.plan(self.model, self.training, options, world)
        self.ema, self.kept = copy.deepcopy(self.model), copy.deepcopy(self.model)
        """`kept` is the EMA at its best on held-out data, since small data sets overfit."""
        self.model.network.train()
        self.model.critic = critic = new_critic(self.model, self.training, options)
        self.status.tolerance = CRITIC_TOLERANCE if critic else 1.0
        self.status.has_modes = has_modes = self.model.scaling.modes is not None
        if has_modes:
            steps = len(self.validation) / max(1, self.windows.schema.lead.steps)
            self.status.tolerance = 1 + RECORD_DOUBT / max(1, steps)
            self.status.rate_share = 1.0 if self.windows.schema.forcing else RECORD_RATE
        self.rollouts = validation_rollouts(self.validation, options, has_modes)
        """They judge the weights and their stability, unless the data allows only single steps."""
        self._parallel = world.parallel(self.model, options.network.name == "custom")
        self.optimizers = make_optimizers(self.model.network, options, self.model.dtype)
        self.optimizers += [critic.optimizer()] if critic else []
        self._weights: list[Tensor] = list(self.model.network.parameters())
        self._averages: list[Tensor] = list(self.ema.network.parameters())
        models = {"current": self.model, "ema": self.ema, "kept": self.kept}
        self._networks = nn.ModuleDict({name: model.network for name, model in models.items()})
        self._networks.update({"critic": critic} if critic else {})
        self._read_on()
        self.good = self._state()
        """This is the latest state whose weights were seen to give a sound loss."""

    def batch(self, step: int) -> Batch:
        """Read this worker's rows of a step's batch. The steps without gradients come in turn."""
        options, rows = self.options, self.accumulation.rows
        batch = training_batch(self._unrolled, options.batch_size, options.seed, rows, step)
        return batch.first(options.unroll + step % (self.status.pushforward + 1))

    def run(self) -> Iterator[Status]:
        """Train until the budget is spent, yielding after every step. A predictor's come first."""
        if self.predictor:
            yield from self.predictor.run()
            for model in (self.model, self.ema, self.kept):
                model.predictor = self.predictor.best.network.requires_grad_(False)
        began = time.perf_counter() - self.status.elapsed
        losses: list[Tensor] = []
        while not (status := self.status).is_finished:
            if status.step == TRIAL_STEPS and not status.is_stabilized:
                yield from self._stabilize()
                status = self.status
                status.budget.lose(
                    self.world.all_reduce_max(time.perf_counter() - began) - status.elapsed
                )
                began = time.perf_counter() - status.elapsed
            losses.append(self.step())
            status.elapsed = self.world.all_reduce_max(time.perf_counter() - began)
            status.budget.observe(status.step, status.elapsed)
            if status.is_finished or status.step % LOSS_INTERVAL == 0 or status.loss is None:
                status.loss = self._total(torch.stack(losses).mean())
                losses.clear()
            if status.is_finished or status.step == status.next_validation:
                self._validate()
            if status.is_finished:
                self.confirm()
            yield status

    def _stabilize(self) -> Iterator[Status]:
        """Choose the carry and the pushforward, where the options leave them open.

        If held-out rollouts drift, a second model trains as far without the carry, and the run goes
        on with the better one.
        """
        status, rollouts, options = self.status, self.rollouts, self.options
        pushforward = 0
        if rollouts and not status.has_modes and status.budget.is_level(status.step):
            found = Stability.of(self.ema, rollouts, self.training, self.world)
            is_open = status.carry == "auto" and not (self.predictor or options.start_from)
            if found.drifts and is_open and self.model.scaling.carries:
                plain = options.model_copy(update={"carry": "state"})
                rival = Trainer(self.windows, plain, self.world, self.prepared)
                rival.status.budget = replace(status.budget, seconds=None, steps=2 * TRIAL_STEPS)
                for _ in itertools.islice(rival.run(), TRIAL_STEPS):
                    yield status
                other = Stability.of(rival.ema, rollouts, self.training, self.world)
                if other.beats(found):
                    rival.status.budget, rival.status.elapsed = status.budget, status.elapsed
                    self.restore(rival._state())
                    # Either model may be the one that shows a step to be deterministic.
                    found = replace(other, pushforward=other.pushforward or found.pushforward)
            spare = int(np.median(self.training.reach)) - options.unroll
            pushforward = max(0, min(found.pushforward, spare))
        self.status.is_stabilized = True
        if options.pushforward is None:
            self.status.pushforward = pushforward
        self._read_on()

    def _read_on(self) -> None:
        """Begin to read the batches from the present step."""
        self._unrolled = unrolled(self.training, self.status.pushforward + self.options.unroll)
        self._batches = prefetched(self.batch, itertools.count(self.status.step))

    def step(self) -> Tensor:
        """Update the weights and their EMA once, and return this worker's share of the loss."""
        status = self.status
        # It is taken first, because a forward pass changes the statistics of a batch norm.
        before = self._state() if status.step % LOSS_INTERVAL == 0 else None
        loss = self.accumulation.loss(self._parallel, next(self._batches), self._rng(), status.step)
        if before:
            self._judge(self._total(loss), before)
        torch.nn.utils.clip_grad_norm_(self._weights, 1.0, foreach=True)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = optimizer.defaults["lr"] * status.rate_factor(status.step)
            optimizer.step()
            optimizer.zero_grad()
        status.step += 1
        with torch.no_grad():
            share = _newest_share(status.step, self.options.average_decay)
            torch._foreach_lerp_(self._averages, self._weights, share)
            buffers = zip(self.ema.network.buffers(), self.model.network.buffers(), strict=True)
            for ours, theirs in buffers:
                ours.copy_(theirs)
        return loss

    @property
    def best(self) -> Model:
        return self.kept if self.status.best else self.ema

    @torch.no_grad()
    def confirm(self) -> None:
        """Make the present state the `good` one, if it is."""
        if self.predictor and not self.predictor.status.is_finished:
            self.predictor.confirm()
        elif step := self.status.step:
            before = self._state()
            loss = self.accumulation.loss(self.model, self.batch(step), self._rng(), step)
            self._judge(self._total(loss), before)

    def restore(self, state: State) -> None:
        if state.status.carry == "state" != self.status.carry:
            self.status = state.status
            self._build()
        state.put_into(self._networks, self.optimizers)
        self.model.zero_grad()
        self.status, self.good = copy.deepcopy(state.status), state
        self._read_on()

    @torch.no_grad()
    def loss_on(self, windows: TrainingWindows) -> float:
        """Return the loss of the EMA, with the same windows and noise every time."""
        plan = self.accumulation
        read = partial(validation_batch, windows, plan.batch_size, plan.rows)
        batches = enumerate(prefetched(read, range(VALIDATION_BATCHES)))
        losses = [
            plan.loss(self.ema, batch, keyed_rng(plan.seed, Stream.VALIDATION, i), i)
            for i, batch in batches
        ]
        return self._total(torch.stack(losses).mean())

    def _rng(self) -> np.random.Generator:
        options = self.options
        return method_rng(self.training, options.batch_size, options.seed, self.status.step)

    def _state(self) -> State:
        return State.of(self.status, self._networks, self.optimizers)

    def _total(self, share: Tensor) -> float:
        return float(self.world.all_reduce_sum(share.clone()))

    def _validate(self) -> None:
        status = self.status
        status.next_validation = status.step + max(50, status.step // 8)
        if not len(self.validation):
            return
        entry = status.step, self.loss_on(self.validation)
        if not math.isfinite(entry[1]):
            raise self._diverged()
        status.validation_losses.append(entry)
        # A run's only validation has nothing to choose between.
        if self.rollouts and (status.rollout_scores or not status.is_finished):
            score = self.rollouts.scores(self.ema, self.world).score
            status.rollout_scores.append((status.step, min(score, sys.float_info.max)))
        if status.best == status.step:
            self.kept.load_state_dict(self.ema.state_dict())
        if status.has_overfitted:
            status.budget.end_at(status.step)

    def _judge(self, loss: float, state: State) -> None:
        """`loss` is that of this `state`. One large loss may be only an unusual batch."""
        status = self.status
        if not math.isfinite(loss):
            raise self._diverged()
        status.first_loss = status.first_loss or loss
        limit = BLOWN_UP * max(1.0, status.first_loss)
        lately_sound = abs(status.loss or 0.0) <= limit
        if abs(loss) <= limit or (status.is_finished and lately_sound):
            self.good = state
        elif not lately_sound and (
            status.is_finished or status.step >= self.good.status.step + PATIENCE
        ):
            raise self._diverged()

    def _diverged(self) -> Diverged:
        return Diverged(
            f"the loss diverged by step {self.status.step}; lower learning_rate and muon_rate"
        )


def _newest_share(step: int, decay: float | None) -> float:
    """Return the weight of the newest step in the EMA. The random start never has any."""
    if decay is None:
        return 1 - (1 - 1 / step) ** (EMA_POWER + 1)
    return (1 - decay) / (1 - decay**step)
