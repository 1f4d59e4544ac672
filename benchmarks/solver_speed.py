"""Our solvers beside PyClaw and exponax on one core, and on two cores beside one.

Needs Linux, gfortran and the extra `peers`. Each contender runs in a process of its own, pinned to
its cores, from the same initial state. Compiling is not timed.
"""

import contextlib
import multiprocessing
import os
import statistics
import tempfile
import time

import numpy as np

ROUNDS = 5


def start_of(problem):
    import eddycast as ec

    data = ec.simulate(problem, samples=1, size=128, solver_size=128, progress=False)
    return data.to_array().values[:, 0, 0].astype(float)


def ours(problem, samples):
    """The whole call, with its initial states."""
    import eddycast as ec

    def solve():
        data = ec.simulate(problem, samples=samples, size=128, solver_size=128, progress=False)
        return data.to_array().values[:, 0, 1]

    return solve


def pyclaw(problem, samples):
    from clawpack import pyclaw, riemann

    start = start_of(problem).swapaxes(1, 2)

    def solve():
        solver = pyclaw.ClawSolver2D(riemann.euler_4wave_2D)
        solver.limiters = pyclaw.limiters.tvd.MC
        solver.all_bcs = pyclaw.BC.periodic
        solver.dt_initial = 1e-3
        domain = pyclaw.Domain([0, 0], [1, 1], [128, 128])
        state = pyclaw.State(domain, 4)
        state.problem_data["gamma"] = 1.4
        state.q[...] = start
        solution = pyclaw.Solution(state, domain)
        solver.evolve_to_time(solution, 1.0)
        return solution.q.swapaxes(1, 2)

    return solve


def exponax(problem, samples):
    import exponax as ex
    import jax

    k = 2j * np.pi * np.fft.fftfreq(192, 1 / 192)
    kx, ky = k[:, None], k[None, :]
    coarse = np.fft.fftshift(np.fft.fft2(start_of(problem).swapaxes(1, 2), norm="forward"), (1, 2))
    ux, uy = np.fft.ifftshift(np.pad(coarse, [(0, 0), (32, 32), (32, 32)]), (1, 2))
    vorticity = np.fft.ifft2(kx * uy - ky * ux, norm="forward").real.astype("f4")
    # Its viscosity matches our damping near the highest modes. Its state stays in Fourier space.
    step = ex.stepper.NavierStokesVorticity(2, 1.0, 192, 1 / 512, diffusivity=1e-5, order=3)
    advance = jax.jit(jax.vmap(ex.RepeatedStepper(step, 512)))
    batch = np.tile(vorticity, (samples, 1, 1, 1))

    def solve():
        end = np.fft.fft2(np.asarray(advance(batch))[0, 0])
        stream = -end / np.where(kx**2 + ky**2 == 0, 1, kx**2 + ky**2)
        return np.fft.ifft2(np.stack([ky * stream, -kx * stream])).real

    return solve


def serve(connection, contender, problem, samples, cores):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    os.environ["OMP_NUM_THREADS"] = str(cores)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # PyClaw leaves a log
        solve = contender(problem, samples)
        solve()
        connection.send(None)
        while connection.recv():
            began = time.perf_counter()
            end = solve()
            connection.send(((time.perf_counter() - began) / samples, end.std(axis=(1, 2))))


def race(problem, contenders):
    """Seconds a sample and the end state's standard deviations, from alternating rounds."""
    context, connections = multiprocessing.get_context("spawn"), []
    for contender, samples, cores in contenders:
        mine, theirs = context.Pipe()
        context.Process(target=serve, args=(theirs, contender, problem, samples, cores)).start()
        theirs.close()
        mine.recv()
        connections.append(mine)
    rounds = [[c.send(True) or c.recv() for c in connections] for _ in range(ROUNDS)]
    for connection in connections:
        connection.send(False)
    return [
        (statistics.median(seconds for seconds, _ in results), results[0][1])
        for results in zip(*rounds, strict=True)
    ]


def main():
    from common import machine, print_table

    rows = []
    for problem, peer, batches in [
        ("richtmyer-meshkov", pyclaw, [1]),
        ("shear-layer", exponax, [1, 4]),
    ]:
        one, two, *theirs = race(
            problem, [(ours, 16, 1), (ours, 32, 2), *((peer, n, 1) for n in batches)]
        )
        best = min(theirs, key=lambda result: result[0])
        for name, (seconds, std) in {
            peer.__name__: best,
            "ours": one,
            "ours, 2 cores": two,
        }.items():
            spread = ", ".join(f"{value:.3f}" for value in std)
            rows.append(
                [
                    problem,
                    name,
                    seconds,
                    f"{best[0] / seconds:.1f}",
                    f"{one[0] / seconds:.2f}",
                    spread,
                ]
            )
    print(machine())
    print_table(
        ["Flow", "Solver", "s / sample", "× peer", "× our one core", "Final std of the fields"],
        rows,
    )


if __name__ == "__main__":
    main()
