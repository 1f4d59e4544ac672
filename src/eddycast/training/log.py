"""The log of a run: a CSV file that gets its losses and validation scores as it goes."""

import csv
import io
from functools import partial
from pathlib import Path

import numpy as np
import torch

from eddycast.core.errors import InputError, warn
from eddycast.core.files import check_output
from eddycast.data.dataset import WindowDataset
from eddycast.metrics.fair_crps import fair_crps
from eddycast.ops.noise import Stream, keyed_rng, normal
from eddycast.training.loop import LOSS_INTERVAL, Trainer

COLUMNS = ("step", "seconds", "learning_rate", "loss", "validation_loss")
SCORES = ("crps", "rmse", "spread")
# Members that take more network calls would cost a large share of the training time.
MOST_SAMPLER_STEPS, SCORED_WINDOWS = 8, 16


def check_log(path: Path) -> Path:
    """Refuse a path that cannot be written, or that holds anything but an earlier log."""
    path = check_output(path, True)
    if path.suffix.lower() != ".csv":
        raise InputError(f"the log {path} is a CSV file; end its name with .csv")
    with path.open("rb") if path.exists() else io.BytesIO() as file:
        heading = ",".join(COLUMNS).encode()
        if not heading.startswith(file.read(len(heading))):
            raise InputError(f"{path} exists and is no training log; choose another --log")
    return path


class TrainingLog:
    """A resumed run keeps the rows up to its step, and goes on from there."""

    def __init__(self, path: Path, trainer: Trainer) -> None:
        self._path: Path | None = path
        self._trainer = trainer
        scores = [f"{name}_{key}" for name in trainer.model.layout.names for key in SCORES]
        kept = []
        if trainer.status.step and path.is_file():
            with path.open(newline="", encoding="utf-8", errors="replace") as file:
                rows = [row for row in csv.reader(file) if row and row[0].isdecimal()]
            kept = [row for row in rows if int(row[0]) <= trainer.status.step]
        # The prefix also keeps a spreadsheet from taking a field's name for a formula.
        self._write("w", [[*COLUMNS, *(f"validation_{x}" for x in scores)], *kept])

    def record(self) -> None:
        """Add a row, if the last step measured anything."""
        trainer, status = self._trainer, self._trainer.status
        validated = dict(status.validation_losses[-1:]).get(status.step)
        is_due = validated is not None or status.is_finished or not status.step % LOSS_INTERVAL
        if status.step and is_due:
            rate = trainer.options.learning_rate * status.rate_factor(status.step - 1)
            scores = [] if validated is None else [validated, *self._scores()]
            row = [status.elapsed, rate, status.loss, *scores]
            self._write("a", [[str(status.step), *(f"{x:.6g}" for x in row)]])

    @torch.no_grad()
    def _scores(self) -> list[float]:
        """Return each field's scores from two members, on the same held-out windows every time."""
        trainer, model = self._trainer, self._trainer.ema
        if model.schema.is_unconditional or model.options.method.sampler_steps > MOST_SAMPLER_STEPS:
            return []
        plan, found = trainer.accumulation, []
        noise = partial(normal, keyed_rng(plan.seed, Stream.CALIBRATION), device=model.device)
        picks = np.resize(trainer.validation.spread_out(SCORED_WINDOWS), SCORED_WINDOWS)
        for part in np.split(picks, range(plan.micro_size, len(picks), plan.micro_size)):
            batch = WindowDataset(trainer.validation).batch(part).to(model.device)
            members = [model.step(batch, noise).state for _ in range(2)]
            errors = torch.stack([(member - batch.target).value for member in members])
            crps = fair_crps(errors, torch.zeros_like(errors[:1]))
            # The product of two members' errors estimates the square of the mean's.
            found.append(torch.stack([crps, errors.prod(0), errors.diff(dim=0)[0] ** 2 / 2]))
        means = torch.cat(found, 1).transpose(1, 2).flatten(2).nanmean(2).cpu()
        means[1:] = means[1:].clamp(min=0).sqrt()
        return means.T.flatten().tolist()

    def _write(self, mode: str, rows: list[list[str]]) -> None:
        if self._path is None:
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open(mode, newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(rows)
        except OSError as error:
            warn(f"cannot write {self._path}: {error.strerror}; training goes on without its log")
            self._path = None
