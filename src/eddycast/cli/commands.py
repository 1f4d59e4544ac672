"""The commands. Each imports its workflow only when it runs, since torch is slow to load."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Context, Option

import eddycast
from eddycast.cli.exit_codes import Commands
from eddycast.cli.flags import with_flags
from eddycast.cli.printing import (
    print_description,
    print_json,
    print_scores,
    print_terms,
)
from eddycast.cli.training_notes import training_notes
from eddycast.core.hardware import Hardware, detect_launcher
from eddycast.core.options import merged
from eddycast.evaluation.options import EvaluateOptions
from eddycast.inference.keywords import SampleKeywords
from eddycast.io.options import DataOptions
from eddycast.solvers.options import SimulateOptions
from eddycast.training.keywords import TrainKeywords
from eddycast.workflows.options import DemoOptions, DiagnoseOptions, ExportOptions, ReportOptions

Given = dict[str, Any]
Output = Annotated[Path, Option("--output", "-o", help="Write the result to this file.")]
Folder = Annotated[Path, Option("--output", "-o", help="Write the results into this folder.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
REFERENCE = "Compare with this reference: the solver's ensembles, or true outcomes."
FLOWS = (
    "The flow is shear-layer, cloud-shock, richtmyer-meshkov, taylor-green or cylindrical-shear."
)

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
@with_flags(DemoOptions, "force")
def demo(options: Given, output: Folder = Path("demo")) -> None:
    """Simulate a shear layer, learn it, and report on the ensembles."""
    print_scores(eddycast.demo(output, **options))
    _tell(f"open {output / 'report.html'}")


@app.command()
@with_flags(SimulateOptions, "force")
def simulate(
    options: Given,
    problem: Annotated[str, Argument(help=FLOWS)],
    output: Output,
) -> None:
    """Make training data or reference ensembles with a solver.

    Give either --samples, or --cases and --members. Set a physical parameter with
    --set viscosity=1e-4, or draw it with --set viscosity=1e-4,1e-3. A stopped run carries on when
    it is run again.
    """
    eddycast.simulate(problem, output=output, **options).close()
    _tell_once(options, f"wrote {output}")


@app.command()
@with_flags(DataOptions, "inputs_from", "forcing_from")
def inspect(
    options: Given,
    source: Annotated[
        list[Path], Argument(metavar="DATA", help="Describe these files, folders or this model.")
    ],
    as_json: Json = False,
) -> None:
    """Describe data as train would read it, or a model."""
    (print_json if as_json else print_description)(eddycast.inspect(source, **options))


@app.command()
@with_flags(TrainKeywords, "inputs_from", "forcing_from", "resume", "force")
def train(
    options: Given,
    data: Annotated[list[Path], Argument(help="Learn from these files, globs or folders.")],
    output: Output,
) -> None:
    """Train a model of the state one lead time ahead.

    Change a setting of the method or the network with --set, as in --set network.widths=48,96.
    """
    model = eddycast.train(data, output=output, **options)
    if model.training_seconds is not None:  # or the run had finished already
        _tell_once(options, *training_notes(model.training, output))


@app.command()
@with_flags(SampleKeywords, "forcing_from", "force")
def sample(
    options: Given,
    model: Annotated[Path, Argument(help="Draw from the model in this file.")],
    output: Annotated[
        Path, Option("--output", "-o", help="Write to this file, or to this folder for images.")
    ],
    inputs: Annotated[
        list[Path] | None, Argument(help="Start from the states in these files or folders.")
    ] = None,
) -> None:
    """Draw an ensemble for each initial state."""
    eddycast.sample(model, inputs or None, output=output, **options).close()
    _tell_once(options, f"wrote {output}")


@app.command()
@with_flags(ExportOptions, "force")
def export(
    options: Given,
    model: Annotated[Path, Argument(help="Export the model in this file.")],
    output: Output,
) -> None:
    """Write one step of a model as an ONNX file, in physical units."""
    eddycast.export(model, output=output, **options)
    _tell(f"wrote {output}")


@app.command()
@with_flags(EvaluateOptions, "climatology")
def evaluate(
    options: Given,
    ensemble: Annotated[Path, Argument(help="Score this ensemble, which any model may have made.")],
    reference: Annotated[list[Path], Argument(help=REFERENCE)],
    as_json: Json = False,
) -> None:
    """Score an ensemble against a reference, beside the noise floor."""
    (print_json if as_json else print_scores)(eddycast.evaluate(ensemble, reference, **options))


@app.command()
@with_flags(ReportOptions, "climatology", "pdf", "force")
def report(
    options: Given,
    reference: Annotated[Path, Argument(help=REFERENCE)],
    ensembles: Annotated[list[Path], Argument(help="Report on these ensembles, side by side.")],
    output: Output,
) -> None:
    """Write an HTML page that says whether to trust each ensemble."""
    eddycast.report(reference, *ensembles, output=output, **options)
    _tell(f"wrote {output}")


@app.command()
@with_flags(DiagnoseOptions, "pdf", "force")
def diagnose(
    options: Given,
    models: Annotated[list[Path], Argument(help="Diagnose the models in these files.")],
    on: Annotated[Path, Option(help=REFERENCE)],
    output: Output,
    as_json: Json = False,
) -> None:
    """Write an HTML page on what would help each model's sampler most."""
    found = eddycast.diagnose(*models, on=on, output=output, **options)
    (print_json if as_json else print_terms)(found.terms)
    _tell(f"wrote {output}")


@app.command()
@with_flags(Hardware, "force")
def compare(
    options: Given,
    study: Annotated[Path, Argument(help="This TOML file names the data, methods and budget.")],
    output: Folder,
    preset: Annotated[str | None, Option(help="Train every method with this preset.")] = None,
    seed: Annotated[int | None, Option(help="Use this one seed in place of the study's.")] = None,
) -> None:
    """Train and score several methods and samplers, in one table.

    Whatever the folder already holds is not made again, so a stopped study carries on.
    """
    from eddycast.studies.formats import as_markdown

    changes = merged(options, {"seeds": seed, "train": preset and {"preset": preset}})
    print(as_markdown(eddycast.compare(study, output=output, **changes)), end="")
    _tell(f"wrote {output / study.stem}.md, .csv and .json")


def _tell_once(options: Given, *lines: str) -> None:
    """Of the workers of torchrun or srun, only the first speaks."""
    if options.get("devices") == 1 or not (launched := detect_launcher()) or not launched.rank:
        _tell(*lines)


def _tell(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)
