"""Training from files, with progress, checkpoints and a clean stop."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from eddycast.core.errors import Diverged, InputError, Stopped, WorkerLost
from eddycast.core.files import PathLike, check_input, nearest_folder
from eddycast.core.keywords import with_keywords
from eddycast.core.options import merged
from eddycast.core.signals import deferred_stop
from eddycast.data.loading import load_windows
from eddycast.distributed.launch import launch
from eddycast.distributed.world import World
from eddycast.io.reader import Source, paths_in
from eddycast.model.stored import StoredModel
from eddycast.model.surrogate import Surrogate
from eddycast.training.budget import training_share
from eddycast.training.building import with_fitted_network
from eddycast.training.checkpoint import Checkpoint
from eddycast.training.finalize import finished_model
from eddycast.training.finished import Finished
from eddycast.training.keywords import TrainKeywords
from eddycast.training.log import TrainingLog, check_log
from eddycast.training.loop import Trainer
from eddycast.training.options import PLACEMENT, TrainOptions
from eddycast.training.preparation import Preparation, as_anomalies
from eddycast.training.presets import POINTS
from eddycast.training.run_files import RunFiles
from eddycast.training.status import Status
from eddycast.training.transfer import with_settings_of
from eddycast.workflows.progress import ProgressBar


@with_keywords(TrainKeywords)
def train(
    data: Source,
    *,
    inputs_from: Source | None = None,
    forcing_from: Source | None = None,
    output: PathLike | None = None,
    resume: bool = False,
    force: bool = False,
    progress: bool = True,
    **options: Any,
) -> Surrogate:
    """Train a model of the state one lead time ahead, and return it.

    `method` and `network` also take a dictionary of their settings, as in `{"widths": [48, 96]}`.
    `network` may be a function `build(in_channels, out_channels)` that returns any torch module.

    Args:
        data: The data is a file, folder or glob, a list of them, or an `xarray.Dataset`.
        output: The model is saved to this file. Until then OUTPUT.checkpoint holds the run.
    """
    if resume and output is None:
        raise InputError("--resume needs the --output of the stopped run")
    sources = [*paths_in(data), *paths_in(inputs_from), *paths_in(forcing_from)]
    if options.get("start_from") is not None:
        sources.append(check_input(options["start_from"]))
        options = with_settings_of(StoredModel.read(options["start_from"]), options)
    files = None if output is None else RunFiles(Path(output).expanduser(), sources, resume, force)
    job = partial(_train, data, (inputs_from, forcing_from), options, files)
    return launch(TrainOptions.parse(options), job, progress=progress)


def _train(
    data: Source,
    others: tuple[Source | None, Source | None],
    options: dict[str, Any],
    files: RunFiles | None,
    world: World,
    progress: bool = False,
) -> Surrogate:
    with world.entered_by_leader(files.claimed if files else nullcontext) as earlier:
        # With `force`, a finished model gives way to any run that is not the same in full.
        carried = None if isinstance(earlier, Finished) and files and files.force else earlier
        settings = carried.options_with(options) if carried else TrainOptions.parse(options)
        scratch = settings.scratch or (files and str(nearest_folder(files.model)))
        windows = load_windows(data, settings.model_copy(update={"scratch": scratch}), *others)
        if windows.schema.kind == "points" and not carried:
            settings = TrainOptions.parse(merged(POINTS, options))
        world.require_same(settings.model_dump(exclude=PLACEMENT), windows.fingerprint, bool(files))
        prepared = world.broadcast(partial(Preparation.of, windows, settings))
        windows = prepared.windows(windows)
        if isinstance(earlier, Finished):
            settings = with_fitted_network(
                settings, as_anomalies(windows, prepared.anomalies), world
            )
            if not (difference := earlier.difference(settings, windows)):
                return world.broadcast(partial(earlier.model, settings))
            if carried:
                raise InputError(
                    f"{earlier.path} is from a run that had {difference}; "
                    "choose another output, or pass --force to replace it"
                )
        trainer = Trainer(windows, settings, world, prepared)
        if isinstance(earlier, Checkpoint):
            earlier.restore(trainer)
        path = settings.log or (files and f"{files.model}.log.csv")
        log = world.broadcast(lambda: check_log(Path(path)) if path else None)
        with ProgressBar("train", progress) as bar:
            steps = _steps(trainer, bar, log if world.is_leader else None)
            finish = partial(_calibrated, trainer, bar)
            if files:
                return _run_with_files(trainer, files, steps, finish)
            deque(steps, 0)
            return finish()


def _calibrated(trainer: Trainer, bar: ProgressBar) -> Surrogate:
    share = training_share(trainer.options)
    surrogate = finished_model(
        trainer, lambda x: bar.update(share + (1 - share) * x, "calibrating")
    )
    bar.update(1.0, _detail(trainer.status))
    return surrogate


def _steps(trainer: Trainer, bar: ProgressBar, path: Path | None) -> Iterator[None]:
    log = path and TrainingLog(path, trainer)
    for status in trainer.run():
        _show(bar, trainer, status)
        if log:
            log.record()
        yield


def _run_with_files(
    trainer: Trainer, files: RunFiles, steps: Iterator[None], finish: Callable[[], Surrogate]
) -> Surrogate:
    world = trainer.world
    world.broadcast(partial(files.require_room, trainer))
    with deferred_stop() as received:

        def signal_to_any() -> int:
            return int(world.all_reduce_max(max(received, default=0)))

        try:
            for _ in steps:
                if not trainer.status.is_finished and (number := signal_to_any()):
                    trainer.confirm()
                    kept = world.broadcast(partial(files.keep_unfinished, trainer))
                    raise Stopped(f"stopped; {kept}; carry on with --resume", number)
                if world.is_leader:
                    files.save_now_and_then(trainer)
            surrogate = finish()
        except Diverged as error:
            kept = world.broadcast(partial(files.keep_unfinished, trainer, diverged=True))
            raise Diverged(f"{error}, and pass --resume; {kept}") from None
        except WorkerLost as error:
            if not world.is_leader:
                raise
            kept = files.keep_unfinished(trainer)
            raise WorkerLost(f"{error}; {kept}; carry on with --resume") from error
        world.broadcast(partial(files.finish, surrogate))
        if number := signal_to_any():  # whatever called this must not go on
            raise Stopped(f"stopped; {files.model} holds the finished model", number)
    return surrogate


def _show(bar: ProgressBar, trainer: Trainer, status: Status) -> None:
    fraction, elapsed = status.budget.fraction(status.step, status.elapsed), status.elapsed
    detail = _detail(status)
    if trainer.predictor:
        share = trainer.options.prior.share
        if status is trainer.status:
            fraction = 1 - (1 - share) * (1 - fraction)
            elapsed += trainer.predictor.status.elapsed
        else:
            fraction, detail = share * fraction, f"prior's {detail}"
    fraction = min(0.99, fraction * training_share(trainer.options))
    bar.update(fraction, detail, elapsed * (1 - fraction) / fraction)


def _detail(status: Status) -> str:
    validation = [f"validation {loss:.4f}" for _, loss in status.validation_losses[-1:]]
    return "  ".join([f"step {status.step}", f"loss {status.loss:.4f}", *validation])
