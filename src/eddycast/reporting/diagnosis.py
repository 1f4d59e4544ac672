"""The figures and the page of `diagnose`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import gaussian_kde
from torch import Tensor

from eddycast.core.errors import look_up
from eddycast.core.layout import Layout
from eddycast.evaluation import diagnosis
from eddycast.evaluation.diagnosis import Trace
from eddycast.metrics.spectra import complete_spectra
from eddycast.metrics.tapers import Taper
from eddycast.reporting import style
from eddycast.reporting.page import fill

SHOWN_TAUS = (0.0, 0.25, 0.5, 0.75, 1.0)
KINDS = ("fields", "spectra", "paths", "steps")
PATHS_SHOWN = 6


class Diagnosis:
    """Get one from `eddycast.diagnose`. Its methods return matplotlib figures for a field."""

    def __init__(self, traces: Mapping[str, Trace], truth: Tensor, layout: Layout) -> None:
        self._traces, self._truth, self._layout = traces, truth, layout
        self.terms: dict[str, dict[str, Any]] = {}
        """Each model has four error terms, its network calls and a line of advice."""
        for name, trace in traces.items():
            found = diagnosis.terms(trace, truth)
            advice = diagnosis.advice(found)
            self.terms[name] = found | {"network_calls": trace.calls, "advice": advice}

    def fields(self, field: str | None = None) -> Figure:
        """Plot the first member as tau advances, and the reference's."""
        channel, axes = self._channel(field), self._layout.axes[-2:]
        cut = (channel, *[self._layout.shape[0] // 2] * (len(self._layout.axes) == 3))
        truth = self._truth[0][cut].numpy()
        scale, rows = style.value_scale([truth]), len(self._traces)
        height = 1.7 * style.aspect_of(axes) * rows + 0.6
        figure = Figure(figsize=(11, height), layout="constrained")
        grid = figure.subplots(rows, len(SHOWN_TAUS) + 1, squeeze=False, sharex=True, sharey=True)
        for (name, trace), plots in zip(self._traces.items(), grid, strict=True):
            panels = [*(self._at(trace, tau)[0][cut].numpy() for tau in SHOWN_TAUS), truth]
            for plot, panel in zip(plots, panels, strict=True):
                image = style.draw_field(plot, panel, axes, scale)
            plots[0].set_ylabel(style.text(name), fontsize=9)
        titles = [*(f"τ = {x:g}" for x in SHOWN_TAUS), style.REFERENCE]
        for plot, title in zip(grid[0], titles, strict=True):
            plot.set_title(title, fontsize=10)
        if image:
            label = style.label(self._layout.fields[channel])
            figure.colorbar(image, ax=grid, label=label, pad=0.01)
        return figure

    def spectra(self, field: str | None = None) -> Figure:
        """Plot the energy spectra as tau advances."""
        channel = self._channel(field)
        taper = Taper.of(self._truth[:, channel].numpy(), self._layout.periodic)
        figure, plots = style.panels(len(SHOWN_TAUS) - 1, 2.7)
        for plot, tau in zip(plots, SHOWN_TAUS[1:], strict=True):
            sides = [self._truth, *(self._at(trace, tau) for trace in self._traces.values())]
            for index, side in enumerate(sides):
                energy = complete_spectra(side[:, channel].double(), taper).mean(0).numpy()
                colour = f"C{index - 1}" if index else "black"
                plot.semilogx(np.arange(1, len(energy) + 1), energy, color=colour)
                plot.set_yscale("log" if (energy > 0).any() else "linear")
            plot.set(title=f"τ = {tau:g}", xlabel="shell")
            plot.sharey(plots[0])
        plots[0].set_ylabel("energy")
        style.legend(figure, plots[0], [style.REFERENCE, *self._traces])
        return figure

    def paths(self, field: str | None = None) -> Figure:
        """Plot paths in two principal components, and the densities of their ends and the truth."""
        traces, channel = list(self._traces.values()), self._channel(field)
        found, truth = diagnosis.principal_paths(traces, self._truth, channel)
        figure, plots = style.panels(len(found), min(4.5, 11 / len(found)))
        for index, (plot, name, paths) in enumerate(zip(plots, self._traces, found, strict=True)):
            colour = f"C{index}"
            plot.plot(*paths[:, :PATHS_SHOWN].transpose(2, 0, 1), color=colour, linewidth=0.9)
            plot.scatter(*paths[0, :PATHS_SHOWN].T, facecolor="white", edgecolor=colour, zorder=3)
            for points, shade in ((truth, "black"), (paths[-1], colour)):
                plot.scatter(points[:, 0], points[:, 1], s=7, color=shade, zorder=3)
                # Too few points, or points on a line, have no density.
                with suppress(np.linalg.LinAlgError, ValueError):
                    lows, highs = points.min(0) - points.std(0), points.max(0) + points.std(0)
                    mesh = np.stack(np.meshgrid(*np.linspace(lows, highs, 40).T))
                    density = gaussian_kde(points.T)(mesh.reshape(2, -1)).reshape(40, 40)
                    levels = density.max() * np.array([0.2, 0.6])
                    plot.contour(*mesh, density, levels, colors=shade, alpha=0.4)
            plot.set(title=style.text(name), xlabel="component 1")
            plot.sharex(plots[0])
            plot.sharey(plots[0])
        plots[0].set_ylabel("component 2")
        return figure

    def steps(self, field: str | None = None) -> Figure:
        """Plot the error and curvature along the paths, and the steps that `curvature` chooses."""
        channel = self._channel(field)
        figure, (errors, bends, sizes) = style.panels(3)
        for index, trace in enumerate(self._traces.values()):
            colour, chosen = f"C{index}", trace.chosen_taus
            squares = diagnosis.squared_errors(trace, self._truth, channel)
            errors.plot(trace.taus, squares, color=colour)
            if chosen is not None:
                bends.plot(*diagnosis.curvature(trace, channel), color=colour)
                sizes.stairs(np.diff(chosen), chosen, color=colour, linewidth=1.5)
        titles = ("mean square error", "rms acceleration", "steps of the curvature sampler")
        for plot, title in zip((errors, bends, sizes), titles, strict=True):
            plot.set(title=title, xlabel="τ", xlim=(0, 1))
            plot.set_ylim(bottom=0)
        style.legend(figure, errors, list(self._traces))
        return figure

    def named(self) -> Iterator[tuple[str, Figure]]:
        for index, field in enumerate(self._layout.names):
            for kind in KINDS:
                yield f"{style.file_stem(field, index)}-{kind}", getattr(self, kind)(field)

    def page(self, reference: str, case: int) -> str:
        images = {
            name: {kind: style.embedded(getattr(self, kind)(name)) for kind in KINDS}
            for name in self._layout.names
        }
        return fill(
            "diagnosis.html",
            reference=reference,
            case=case,
            members=len(next(iter(self._traces.values())).default),
            outcomes=len(self._truth),
            fine_steps=diagnosis.FINE_STEPS,
            terms=self.terms,
            fields=images,
        )

    def _channel(self, field: str | None) -> int:
        names = self._layout.names
        return look_up({name: i for i, name in enumerate(names)}, field or names[0], "field")

    @staticmethod
    def _at(trace: Trace, tau: float) -> Tensor:
        place = float(np.interp(tau, trace.taus, np.arange(len(trace.taus))))
        first = min(int(place), len(trace.taus) - 2)
        return trace.states[first].lerp(trace.states[first + 1], place - first)
