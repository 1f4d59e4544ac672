"""The program of a worker that `--devices` starts. It gets only the call, not the user's script."""

import os
import pickle
import shutil
import sys
import threading
import time
import warnings
from pathlib import Path
from typing import Any

from torch.distributed import FileStore

from eddycast.core.errors import InputWarning, WorkerLost, is_out_of_memory
from eddycast.core.limits import memory_shared_by
from eddycast.distributed.process_group import join
from eddycast.distributed.world import FORWARDED_ERRORS


def main(folder: Path, rank: int, leader_pid: int) -> None:
    """Run the job in `folder` as worker `rank`, and leave any error there for the leader."""
    watcher = threading.Thread(target=_exit_with_leader, args=[folder, leader_pid], daemon=True)
    watcher.start()
    watcher.join(0.05)  # a leader that was killed meanwhile has left nothing to open
    store: Any = FileStore(str(folder / "store"))  # its stubs wrongly refuse bytes
    os.dup2(2, 1)  # standard output is kept for the leader's results
    warnings.simplefilter("ignore", InputWarning)  # the leader gives them
    try:
        hardware, job = pickle.loads((folder / "job").read_bytes())
        store.add("ready", 1)
        with memory_shared_by(hardware.devices):
            job(join(hardware, rank, hardware.devices, rank, store))
        watcher.join()  # stay, to clear up if the leader is killed
    except (WorkerLost, KeyboardInterrupt):
        watcher.join(1)  # if the leader is gone, let the watcher clear up
    except FORWARDED_ERRORS as error:
        store.set("error", pickle.dumps(error))
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        store.set("error", pickle.dumps(MemoryError(f"worker {rank} ran out of memory")))
    os._exit(1)


def _exit_with_leader(folder: Path, leader_pid: int) -> None:
    while os.getppid() == leader_pid:
        time.sleep(0.1)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
