"""The options of single workflows. `--help` imports this, so it must not need torch."""

from pydantic import Field

from eddycast.core.hardware import Hardware
from eddycast.core.options import Options, Seed
from eddycast.core.read_options import ReadOptions
from eddycast.evaluation.options import ScoringOptions
from eddycast.training.keywords import Budget


class DemoOptions(Budget, Hardware):
    size: int = 64
    """The grid has this many cells along each axis."""
    solver_size: int | None = None
    """The solver has this many, by default twice as many. On a coarser grid no vortices form."""
    samples: int = Field(512, ge=2)
    """Train on this many simulated runs."""
    cases: int = 6
    """Test on this many reference ensembles."""
    members: int = 64
    """Each ensemble has this many members."""
    seed: Seed = 0


class ExportOptions(Options):
    sampler: str | None = None
    """Integrate with `euler`, `ab2`, `midpoint`, `heun` or `rk4`, in place of the model's own."""
    steps: int | None = Field(None, ge=1)
    """The sampler takes this many steps, in place of the model's own number."""


class ReportOptions(ScoringOptions):
    cases_shown: int | None = Field(None, ge=1, le=100)
    """Draw this many of the cases. By default up to 10 are drawn."""


class DiagnoseOptions(ReadOptions, Hardware):
    case: int = Field(0, ge=0)
    """Follow this case of the reference, counted from 0. By default it is the first."""
    start: int | None = None
    """Start from this frame. By default it is a run's first, or the last but one of a lone run."""
    members: int = Field(32, ge=2, le=1024)
    """Follow this many members."""
    seed: Seed = 0
