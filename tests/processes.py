"""Commands in processes of their own, which start at once because torch is already imported."""

import ctypes
import multiprocessing
import os
import resource
import tempfile
from pathlib import Path

FORKS = multiprocessing.get_context("forkserver")
LOGS = ("1", "2", "peak")
WORKFLOWS = ("compare", "demo", "diagnose", "evaluate", "inspect")
FORKS.set_forkserver_preload(
    [
        *(f"eddycast.workflows.{name}" for name in WORKFLOWS),
        *("eddycast.cli", "h5netcdf", "netCDF4", "scipy.io", "torch._dynamo", "zarr"),
    ]
)


class Command:
    """`prepare()` runs first, in the command's process."""

    def __init__(self, arguments, folder, prepare=None):
        self._logs = tempfile.TemporaryDirectory()
        for name in LOGS:
            Path(self._logs.name, name).touch()
        words = arguments.split() if isinstance(arguments, str) else list(map(str, arguments))
        self.process = FORKS.Process(target=_run, args=(words, folder, self._logs.name, prepare))
        self.process.start()

    def wait(self, seconds=120):
        """Its exit status, standard output and standard error. A command that hangs is killed."""
        self.process.join(seconds)
        self.process.kill()
        self.process.join()
        with self._logs as logs:
            *texts, peak = [Path(logs, name).read_text(errors="replace") for name in LOGS]
        self.peak_bytes = 1024 * int(peak or 0)
        return self.process.exitcode, *texts


def _run(words, folder, logs, prepare):
    from eddycast.cli import main

    os.chdir(folder)
    for stream in (1, 2):
        os.dup2(os.open(Path(logs, str(stream)), os.O_WRONLY), stream)
    if prepare:
        prepare()
    status = main(words)
    Path(logs, "peak").write_text(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
    raise SystemExit(status)


def cap_memory(mebibytes):
    """Leaves this process so much more than it has now."""
    import psutil

    cap = psutil.Process().memory_info().data + mebibytes * 2**20
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))


def cap_files(size):
    """Writing fails past this size, as it does on a disk that others fill."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def checkpoint_always():
    """So that many kills land in the middle of writing one."""
    from eddycast.training import run_files

    run_files.CHECKPOINT_SECONDS = 0.02


def drop_root():
    """Gives up root's right to write anywhere, by clearing the process's capabilities."""
    if os.geteuid() == 0:
        header, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, nothing) == 0
