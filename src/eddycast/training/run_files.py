"""What a run keeps on disk: its model, and until that is finished, a checkpoint."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from eddycast.core.errors import InputError, warn
from eddycast.core.files import check_output, discard_drafts, require_disk
from eddycast.core.locks import sole_writer
from eddycast.core.suffixes import MODEL, check_suffix
from eddycast.model.stored import StoredModel
from eddycast.model.surrogate import Surrogate
from eddycast.training.checkpoint import Checkpoint
from eddycast.training.finalize import unfinished_model
from eddycast.training.finished import Finished
from eddycast.training.loop import Trainer

CHECKPOINT_SECONDS = 60.0
# A checkpoint holds five copies of the weights, and the next is written beside it.
COPIES_ON_DISK = 11


def checkpoint_of(model: Path) -> Path:
    return Path(f"{model}.checkpoint")


class RunFiles:
    def __init__(self, model: Path, inputs: Sequence[Path], resume: bool, force: bool) -> None:
        self.model, self.checkpoint = model, checkpoint_of(model)
        self.spare = Path(f"{model}.unfinished")
        """This takes an unfinished model while `model` still holds an earlier, finished one."""
        self._inputs, self._resume, self.force = inputs, resume, force
        self._saved = time.monotonic()

    @contextmanager
    def claimed(self) -> Iterator[Checkpoint | Finished | None]:
        """Refuse what must not be written over, and yield the run that `resume` finds, if any."""
        check_output(self.model, True, self._inputs)
        with sole_writer(self.model):
            stopped = self.checkpoint.exists()
            if stopped and not (self._resume or self.force):
                raise InputError(
                    f"{self.checkpoint} holds a stopped run; "
                    "pass --resume, or --force to start over"
                )
            finished = Finished.at(self.model) if self._resume and not stopped else None
            for path in (self.model, self.checkpoint, self.spare):
                check_output(path, self.force or stopped or bool(finished), self._inputs)
            if not (self._resume and stopped):  # an earlier release may have begun that run
                check_suffix(self.model, MODEL)
            yield Checkpoint.load(self.checkpoint) if stopped and self._resume else finished

    def require_room(self, trainer: Trainer) -> None:
        size = COPIES_ON_DISK * sum(weight.nbytes for weight in trainer.model.parameters())
        size += sum(values.nbytes for values in trainer.model.buffers())
        held = self.checkpoint.stat().st_size if self.checkpoint.exists() else 0
        for path in (self.checkpoint, self.spare):
            discard_drafts(path)
        require_disk(size - held, self.model)

    def save_now_and_then(self, trainer: Trainer) -> None:
        if time.monotonic() - self._saved < CHECKPOINT_SECONDS:
            return
        try:
            Checkpoint.of(trainer).save(self.checkpoint)
        except InputError as error:  # the disk may have room again by the time that it matters
            warn(f"{error}; training goes on")
        self._saved = time.monotonic()

    def keep_unfinished(self, trainer: Trainer, diverged: bool = False) -> str:
        """Go back to the last good state, save it, and return words on what was kept."""
        _save_or_rescue(Checkpoint.of(trainer, diverged).save, self.checkpoint)
        trainer.restore(trainer.good)
        if not trainer.status.step:
            done = trainer.predictor.good.status.step if trainer.predictor else 0
            step = f"the prior's step {done}" if done else "step 0"
            return f"the checkpoint holds {step}, too early for a model"
        path = self.spare if self._holds_another_model() else self.model
        unfinished_model(trainer).write(path)
        return f"{path} holds the unfinished model of step {trainer.status.step}"

    def finish(self, surrogate: Surrogate) -> None:
        _save_or_rescue(surrogate.write, self.model)
        self.spare.unlink(missing_ok=True)
        self.checkpoint.unlink(missing_ok=True)

    def _holds_another_model(self) -> bool:
        try:
            return "unfinished" not in StoredModel.read(self.model).training
        except InputError:
            return self.model.exists()


def _save_or_rescue(save: Callable[[Path], None], path: Path) -> None:
    """If the disk filled up during the run, its work goes to the temporary folder."""
    try:
        save(path)
    except InputError as error:
        rescued = Path(tempfile.mkdtemp(prefix="eddycast-rescued-"), path.name)
        try:
            save(rescued)
        except InputError:
            rescued.parent.rmdir()
            raise error from None
        raise InputError(f"{error}; it is saved as {rescued}, so move it from there") from None
