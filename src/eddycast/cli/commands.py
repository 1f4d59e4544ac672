"""The commands. Each imports its workflow only when it runs, since torch is slow to load.

A command's flags are the keywords of its Python call, and reach it through `options_of`.
"""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context, Option

import eddycast
from eddycast.cli import flags
from eddycast.cli.exit_codes import Commands
from eddycast.cli.flags import Text
from eddycast.cli.printing import (
    print_description,
    print_json,
    print_scores,
    print_terms,
    training_notes,
)
from eddycast.cli.settings import FLAGS_ONLY, gather, options_of
from eddycast.core.hardware import detect_launcher

app = typer.Typer(
    cls=Commands, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)


@app.callback(invoke_without_command=True)
def overview(
    context: Context,
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """Learn the statistics of a chaotic flow from simulations, then draw ensembles in seconds."""
    if version or context.invoked_subcommand is None:
        print(eddycast.__version__ if version else context.get_help())
        raise typer.Exit


@app.command()
def demo(
    context: Context,
    output: flags.Folder = Path("demo"),
    minutes: flags.Minutes = None,
    steps: flags.Steps = None,
    seed: flags.Seed = None,
    device: flags.Device = None,
    devices: flags.Devices = None,
    force: flags.Force = False,
    config: flags.Config = None,
    assignments: flags.Set = None,
) -> None:
    """Simulate a shear layer, learn it, draw ensembles and report on them."""
    print_scores(eddycast.demo(output, force=force, **options_of(context)))
    _tell(f"open {output / 'report.html'}")


@app.command()
def simulate(
    context: Context,
    problem: Annotated[
        str,
        Argument(
            help="shear-layer, cloud-shock, richtmyer-meshkov, taylor-green or cylindrical-shear."
        ),
    ],
    output: flags.Output,
    samples: Annotated[int | None, Option(help="The number of training runs.")] = None,
    cases: Annotated[int | None, Option(help="The number of reference ensembles.")] = None,
    members: Annotated[int | None, Option(help="The members of each ensemble.")] = None,
    radius: Annotated[float | None, Option(help="How far apart members start.")] = None,
    shift: Annotated[bool, Option("--shift", help="Use the shifted family of states.")] = False,
    snapshots: Annotated[int | None, Option(help="Evenly spaced times. Default: 2.")] = None,
    size: Annotated[int | None, Option(help="Cells an axis. Default: 64, or 32 in 3D.")] = None,
    solver_size: Annotated[int | None, Option(help="A finer grid to solve on.")] = None,
    seed: flags.Seed = None,
    device: flags.Device = None,
    devices: flags.Devices = None,
    force: flags.Force = False,
    config: flags.Config = None,
    assignments: flags.Set = None,
) -> None:
    """Make training data (--samples) or reference ensembles (--cases, --members).

    Set a physical parameter with --set viscosity=1e-4, or draw it with --set viscosity=1e-4,1e-3.
    A stopped run carries on when it is run again.
    """
    eddycast.simulate(problem, output=output, force=force, **options_of(context)).close()
    _tell_once(devices, f"wrote {output}")


@app.command()
def inspect(
    context: Context,
    data: Annotated[list[Path], Argument(help="Data files or folders, or a model.")],
    unconditional: flags.Unconditional = False,
    fields: flags.Fields = None,
    inputs: flags.Inputs = None,
    inputs_from: flags.InputsFrom = None,
    static: flags.Static = None,
    parameters: flags.Parameters = None,
    lead: flags.Lead = None,
    max_lead: flags.MaxLead = None,
    history: flags.History = None,
    frames: flags.Frames = None,
    periodic: flags.Periodic = None,
    symmetries: flags.Symmetries = None,
    conserved: flags.Conserved = None,
    divergence_free: flags.DivergenceFree = None,
    positive: flags.Positive = None,
    gas: flags.Gas = None,
    dims: flags.Dims = None,
    split: flags.Split = None,
    grid: flags.Grid = None,
    as_json: flags.Json = False,
    config: flags.Config = None,
    assignments: flags.Set = None,
) -> None:
    """Show data as it will be read, or a model."""
    (print_json if as_json else print_description)(eddycast.inspect(data, **options_of(context)))


@app.command()
def train(
    context: Context,
    data: Annotated[list[Path], Argument(help="Data files, globs or folders.")],
    output: flags.Output,
    method: Annotated[
        Text,
        Option(
            help="one-step (default), rectified, momentum, diffusion, diffusion-fno, fno or uvit."
        ),
    ] = None,
    anchors: Annotated[int | None, Option(help="Momentum's segments. Default: 2.")] = None,
    gamma: Annotated[
        Text, Option(help="Momentum's decay: one, or one an anchor. Default: 0.98.")
    ] = None,
    preset: flags.Preset = None,
    minutes: flags.Minutes = None,
    steps: flags.Steps = None,
    unconditional: flags.Unconditional = False,
    fields: flags.Fields = None,
    inputs: flags.Inputs = None,
    inputs_from: flags.InputsFrom = None,
    static: flags.Static = None,
    parameters: flags.Parameters = None,
    lead: flags.Lead = None,
    max_lead: flags.MaxLead = None,
    history: flags.History = None,
    frames: flags.Frames = None,
    periodic: flags.Periodic = None,
    symmetries: flags.Symmetries = None,
    conserved: flags.Conserved = None,
    divergence_free: flags.DivergenceFree = None,
    positive: flags.Positive = None,
    gas: flags.Gas = None,
    dims: flags.Dims = None,
    split: flags.Split = None,
    grid: flags.Grid = None,
    start_from: Annotated[Path | None, Option("--from", help="A model to fine-tune.")] = None,
    accumulate: Annotated[
        int | None, Option(help="Passes a batch. Default: as few as fit in memory.")
    ] = None,
    log: Annotated[Text, Option(help="A CSV file for the losses and validation scores.")] = None,
    resume: Annotated[bool, Option("--resume", help="Carry on a stopped run.")] = False,
    seed: flags.Seed = None,
    device: flags.Device = None,
    devices: flags.Devices = None,
    force: flags.Force = False,
    config: flags.Config = None,
    assignments: flags.Set = None,
) -> None:
    """Learn the state one lead time ahead. The default budget is 3 minutes."""
    model = eddycast.train(data, output=output, resume=resume, force=force, **options_of(context))
    if model.training_seconds is not None:  # or the run had finished already
        _tell_once(devices, *training_notes(model.training, output))


@app.command()
def sample(
    context: Context,
    model: Annotated[Path, Argument(help="A trained model.")],
    output: Annotated[Path, Option("--output", "-o", help="The file, or a folder for images.")],
    data: Annotated[
        list[Path] | None, Argument(metavar="[INPUTS]...", help="The states to start from.")
    ] = None,
    members: Annotated[
        int | None, Option(help="Members a case. Default: as in the inputs, or 32.")
    ] = None,
    sampler: Annotated[
        Text,
        Option(
            help="euler, ab2, midpoint, heun, rk4, dopri5, curvature, euler-maruyama or posterior. "
            "Default: the model's."
        ),
    ] = None,
    steps: Annotated[int | None, Option(help="Sampler steps. Default: the model's.")] = None,
    start: Annotated[Text, Option(help="Frames to start from, such as 0,5 or 10:20.")] = None,
    rollout: Annotated[int | None, Option(help="Predict so many times in a row.")] = None,
    lead: Annotated[
        int | None, Option(help="Stored steps ahead, if the model has a choice.")
    ] = None,
    lead_time: Annotated[float | None, Option(help="The same, in the inputs' time units.")] = None,
    parameters: Annotated[Text, Option(help="Values to use, such as viscosity=1e-3.")] = None,
    dims: flags.Dims = None,
    split: flags.Split = None,
    seed: flags.Seed = None,
    device: flags.Device = None,
    devices: flags.Devices = None,
    force: flags.Force = False,
    config: flags.Config = None,
    assignments: flags.Set = None,
) -> None:
    """Draw an ensemble for each initial state."""
    eddycast.sample(model, data or None, output=output, force=force, **options_of(context)).close()
    _tell_once(devices, f"wrote {output}")


@app.command()
def evaluate(
    context: Context,
    ensemble: Annotated[Path, Argument(help="Any model's ensemble.")],
    reference: Annotated[list[Path], Argument(help="The solver's ensembles, or true outcomes.")],
    climatology: flags.Climatology = None,
    match: flags.Match = None,
    quantities: flags.Quantities = None,
    fields: flags.Fields = None,
    unconditional: flags.Unconditional = False,
    features: Annotated[
        Text, Option(help="The model for image features. Default: facebook/dinov2-small.")
    ] = None,
    dims: flags.Dims = None,
    split: flags.Split = None,
    grid: flags.Grid = None,
    as_json: flags.Json = False,
    seed: flags.Seed = None,
    device: flags.Device = None,
    devices: flags.Devices = None,
    config: flags.Config = None,
    assignments: flags.Set = None,
) -> None:
    """Score an ensemble against a reference, beside the noise floor."""
    scores = eddycast.evaluate(ensemble, reference, **options_of(context))
    (print_json if as_json else print_scores)(scores)


@app.command()
def report(
    context: Context,
    reference: flags.Reference,
    ensembles: Annotated[list[Path], Argument(help="One or more ensembles.")],
    output: flags.Output,
    climatology: flags.Climatology = None,
    match: flags.Match = None,
    quantities: flags.Quantities = None,
    fields: flags.Fields = None,
    cases_shown: Annotated[int | None, Option(help="Cases to draw. Default: up to 10.")] = None,
    pdf: flags.Pdf = None,
    dims: flags.Dims = None,
    split: flags.Split = None,
    seed: flags.Seed = None,
    device: flags.Device = None,
    devices: flags.Devices = None,
    force: flags.Force = False,
    config: flags.Config = None,
    assignments: flags.Set = None,
) -> None:
    """Write one HTML page that says whether to trust each ensemble."""
    eddycast.report(reference, *ensembles, output=output, force=force, **options_of(context))
    _tell(f"wrote {output}")


@app.command()
def diagnose(
    context: Context,
    models: Annotated[list[Path], Argument(help="One or more trained models.")],
    on: Annotated[Path, Option(help="The solver's ensembles, or true outcomes.")],
    output: flags.Output,
    case: Annotated[int | None, Option(help="The case to follow. Default: 0.")] = None,
    start: Annotated[int | None, Option(help="The frame to start from.")] = None,
    members: Annotated[int | None, Option(help="Members to follow. Default: 32.")] = None,
    pdf: flags.Pdf = None,
    as_json: flags.Json = False,
    seed: flags.Seed = None,
    device: flags.Device = None,
    devices: flags.Devices = None,
    force: flags.Force = False,
    config: flags.Config = None,
    assignments: flags.Set = None,
) -> None:
    """Write one HTML page on why each model's sampler works, and what would help it most."""
    found = eddycast.diagnose(*models, on=on, output=output, force=force, **options_of(context))
    (print_json if as_json else print_terms)(found.terms)
    _tell(f"wrote {output}")


@app.command()
def compare(
    study: Annotated[Path, Argument(help="A TOML file that names data, methods and a budget.")],
    output: flags.Folder,
    preset: flags.Preset = None,
    seed: Annotated[int | None, Option(help="One seed in place of the study's.")] = None,
    device: flags.Device = None,
    devices: flags.Devices = None,
    force: flags.Force = False,
    assignments: flags.Set = None,
) -> None:
    """Train and score several methods and samplers, and write one table.

    Whatever the folder already holds is not made again, so a stopped study carries on.
    """
    from eddycast.studies.formats import as_markdown

    changes = gather(
        None,
        assignments,
        FLAGS_ONLY - {"data", "reference"},
        seeds=seed,
        device=device,
        devices=devices,
        train=preset and {"preset": preset},
    )
    table = eddycast.compare(study, output=output, force=force, **changes)
    print(as_markdown(table), end="")
    _tell(f"wrote {output / study.stem}.md, .csv and .json")


def _tell_once(devices: int | None, *lines: str) -> None:
    """Of the workers of torchrun or srun, only the first speaks."""
    if devices == 1 or not (launched := detect_launcher()) or not launched.rank:
        _tell(*lines)


def _tell(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)
