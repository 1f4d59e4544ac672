"""Several methods and samplers on the same data and budget, in one table."""

import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from eddycast.core.errors import ComputationError, Diverged, Stopped, WorkerLost, about
from eddycast.core.files import PathLike
from eddycast.core.hardware import Hardware, own_devices
from eddycast.core.keywords import with_keywords
from eddycast.core.locks import sole_writer_in
from eddycast.core.toml import read_toml
from eddycast.data.loading import load_windows
from eddycast.inference.options import SampleOptions
from eddycast.io.options import DataOptions
from eddycast.io.reader import paths_in
from eddycast.model.surrogate import Surrogate
from eddycast.ops.device import pick_device
from eddycast.studies.equal_time import step_costs, timed_settings, with_time_of
from eddycast.studies.formats import FORMATS
from eddycast.studies.plan import Contender, plan
from eddycast.studies.reference import Reference
from eddycast.studies.rows import row_of
from eddycast.studies.sample_reference import RealSamples
from eddycast.studies.sources import ReferenceSource, reference_sources, training_files
from eddycast.studies.store import Store, file_digest
from eddycast.studies.study import Study, changed
from eddycast.training.options import PLACEMENT, TrainOptions
from eddycast.training.preparation import split_windows
from eddycast.training.run_files import checkpoint_of
from eddycast.workflows.progress import ProgressBar
from eddycast.workflows.simulate import simulate
from eddycast.workflows.train import train


@with_keywords(Hardware)
def compare(
    study: PathLike | Mapping[str, Any],
    *,
    output: PathLike,
    force: bool = False,
    progress: bool = True,
    **changes: Any,
) -> dict[str, Any]:
    """Train and score several methods and samplers, and return the table of results.

    Args:
        study: This TOML file, or its contents, names the data, the methods and a budget.
        output: This folder gets the table, named after the study, and all data, models and scores.
            Whatever it already holds is not made again.
        **changes: These override keys of the study.
    """
    if isinstance(study, Mapping):
        path, contents = Path("study"), study
    else:
        path, contents = Path(study).expanduser(), read_toml(study)
    store = Store(Path(output).expanduser())
    with about(str(path)):
        settings = Study.parse(changed(contents, path.parent, changes))
        devices = own_devices(settings.devices, "compare")
        run = _Run(settings.model_copy(update={"devices": devices}), store, progress)
    names = {path.stem + suffix: render for suffix, render in FORMATS.items()}
    with sole_writer_in(output):
        for name in names:
            store.check_table(name, force, [path, *(file.path for file in run.files)])
        table = run.table()
        for name, render in names.items():
            store.write_table(name, render(table))
    return table


class _Run:
    def __init__(self, study: Study, store: Store, progress: bool) -> None:
        self.store, self.progress = store, progress
        self.device, self.seed = pick_device(study.device), study.seeds[0]
        self.contenders = plan(study)
        self.shared = self.contenders[0].options  # all read the data alike
        training = training_files(study, store)
        self.training = [file.path for file in training]
        self.sources = reference_sources(study, store)
        self.files = [*training, *(source.file for source in self.sources)]

    def table(self) -> dict[str, Any]:
        for file in self.files:
            if file.recipe and not file.path.exists():
                simulate(output=file.path, progress=self.progress, **file.recipe).close()
        self.windows = load_windows(self.training, self.shared)
        self.data_key = [file_digest(path) for path in paths_in(self.training)]
        forecasts = partial(Reference, training=self.training, frames=self.shared.frames)
        kind = RealSamples if self.windows.schema.is_unconditional else forecasts
        references = [kind(source, self.windows, self.device) for source in self.sources]
        for contender in self.contenders:
            with about(contender.label):
                split_windows(self.windows, contender.options)

        models = [self._models(contender) for contender in self.contenders]
        table: dict[str, Any] = {"references": {}, "rows": []}
        for source, reference in zip(self.sources, references, strict=True):
            self._add_rows(table, source, reference, models)
        return table

    def _models(self, contender: Contender) -> list[Path]:
        """Return its model for each seed, trained now if need be."""
        options, paths = self._with_budget(contender), []
        for seed in contender.seeds:
            seeded = options.model_copy(update={"seed": seed})
            key = [self.data_key, seeded.model_dump(mode="json", exclude=PLACEMENT)]
            path = self.store.path("models", options.method.name, key, ".safetensors")
            if not path.exists() or checkpoint_of(path).exists():
                self._tell(f"training {contender.label}, seed {seed}")
                model = self._trained(contender.label, seeded, path)
                self._training_seconds(path, model.training_seconds)
            paths.append(path)
        return paths

    def _trained(self, label: str, options: TrainOptions, path: Path) -> Surrogate:
        """Train a model. A study resumes in its own way, so its errors drop that advice."""
        # As a table, the network leaves its open settings to a run that is resumed.
        given: dict[str, Any] = dict(options) | {"network": options.network.model_dump()}
        try:
            return train(self.training, output=path, resume=True, progress=self.progress, **given)
        except Stopped as stop:
            raise Stopped("stopped", stop.signal_number) from None
        except Diverged:
            raise Diverged(f"{label}: the loss diverged; lower its rates in the study") from None
        except WorkerLost:
            raise WorkerLost(f"{label}: a worker was lost") from None

    def _with_budget(self, contender: Contender) -> TrainOptions:
        options, pace = contender.options, contender.time_of
        if pace is None or timed_settings(pace) == timed_settings(options):
            return options
        assert pace.steps is not None
        key = [self.data_key, timed_settings(options), timed_settings(pace)]
        costs = self.store.remembered("cost", key, partial(step_costs, self.windows, options, pace))
        return with_time_of(options, pace.steps, costs)

    def _training_seconds(self, model: Path, measured: float | None = None) -> float | None:
        return self.store.remembered("seconds", model.name, lambda: measured)

    def _add_rows(
        self,
        table: dict[str, Any],
        source: ReferenceSource,
        reference: Reference | RealSamples,
        models: list[list[Path]],
    ) -> None:
        digests = map(file_digest, paths_in(source.file.path))
        key: list[Any] = [*digests, source.use.model_dump(exclude={"label"})]
        for contender, paths in zip(self.contenders, models, strict=True):
            for sampler, options in contender.samplers.items():
                title = f"{contender.label}, {sampler or 'one call'}, on {source.label}"
                trials = [self._trial(title, reference, key, path, options) for path in paths]
                labels = {"reference": source.label, "model": contender.label, "sampler": sampler}
                files = [path.relative_to(self.store.folder).as_posix() for path in paths]
                table["rows"].append(
                    labels | {"seeds": list(contender.seeds), "files": files} | row_of(trials)
                )
        data = self.shared.model_dump(include=DataOptions.model_fields.keys() - PLACEMENT)
        key = [key, self.data_key, data, self.seed]
        baselines = self.store.remembered("baselines", key, partial(reference.baselines, self.seed))
        for name in ("noise floor", "climatology"):
            labels = {"reference": source.label, "model": name, "sampler": ""}
            scores = row_of([{"cases": baselines.pop(name)}])
            table["rows"].append(labels | {"seeds": [], "files": []} | scores)
        table["references"][source.label] = baselines

    def _trial(
        self,
        title: str,
        reference: Reference | RealSamples,
        key: Any,
        path: Path,
        options: SampleOptions,
    ) -> dict[str, Any]:
        def draw_and_score() -> dict[str, Any]:
            model = Surrogate.load(path)
            self._tell(f"sampling {title}")
            seed, prior = model.training["options"]["seed"], model.training.get("prior", {})
            try:
                with ProgressBar("sample", self.progress) as bar:
                    # One worker samples, so that the seconds of all rows compare.
                    alone = {"device": str(self.device), "devices": 1, "on_progress": bar.update}
                    drawn = reference.draw(model, **dict(options) | alone | {"seed": seed})
                cases = reference.scores(drawn)
            except ComputationError as error:
                raise ComputationError(f"{title}: {error}") from None
            costs = {key: drawn.attrs[key] for key in ("network_calls", "sampling_seconds")}
            steps = model.training["steps"] + prior.get("steps", 0)
            return costs | {"cases": cases, "training_steps": steps}

        sampling = options.model_dump(mode="json", exclude={"devices", "timeout"})
        key = [key, file_digest(path), sampling]
        trial = self.store.remembered("scores", key, draw_and_score)
        return trial | {"training_seconds": self._training_seconds(path)}

    def _tell(self, message: str) -> None:
        if self.progress:
            print(message, file=sys.stderr, flush=True)
