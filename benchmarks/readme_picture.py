"""The README's picture, from the folder that `make demo` fills."""

from pathlib import Path

from eddycast.data.reader import read
from eddycast.evaluation.matching import match_cases
from eddycast.evaluation.summaries import Maps
from eddycast.reporting.figures import maps_figure

if __name__ == "__main__":
    ensemble = read("demo/ensemble.nc")
    case = match_cases(ensemble, read("demo/test.nc"))[0]
    rows = {"solver": Maps.of(case.reference[:, 1]), "eddycast": Maps.of(case.ensemble[:, 1])}
    figure = maps_figure(rows, ensemble.layout.fields[1], ensemble.layout)
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "demo.png", dpi=85)
