"""Forecasts of public weather and climate records, beside the best simple forecast at each lead.

The first argument is a folder with the files that docs/benchmarks.md names. Each model has default
settings. Scores are not weighted by area, and are means over the seeds.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import FOLDER, machine, print_table, remembered, trained

import eddycast as ec
from eddycast.evaluation.baselines import BASELINES

MEMBERS = 16


class Record(NamedTuple):
    file: str
    learned: int
    starts: str
    steps: tuple[int, ...]
    lead: int = 1
    unit: float = 1.0
    """Scores are multiplied by this."""


RECORDS = {
    "ERA5": Record("era5-2mt-2019-03-uk.grib", 576, "576:719:7", (1, 2, 4, 8), lead=3),
    "GISS": Record("tas.sresb1.giss_model_e_r.run1.atm.da.nc", 5840, "5840:7280:24", (1, 3, 7, 15)),
    "A1B": Record("A1B_north_america.nc", 200, "199:239", (1,)),
    "rain": Record("pr_day_HadGEM2-CC_2095.nc", 300, "300:356:2", (1, 3), unit=86400),
    "OSTIA": Record("ostia_monthly.nc", 42, "41:53", (1,)),
}


def key_of(name, seed, steps):
    return f"record-{name}-{seed}-{steps or 'default'}"


def measured(folder, name, seed, steps):
    record = RECORDS[name]
    path, options = folder / record.file, {"frames": f":{record.learned}", "lead": record.lead}
    key = key_of(name, seed, steps)
    model = trained(key, path, seed=seed, steps=steps, **options)
    drawn = model.sample(
        path, start=record.starts, rollout=max(record.steps), members=MEMBERS, seed=seed
    )
    scores = ec.evaluate(drawn, path, area_weights=False, details=False, seed=seed)
    (field,), data, rows = scores["fields"], ec.open(path), []
    starts = np.arange(data.sizes["time"])[slice(*map(int, record.starts.split(":")))]
    for step in record.steps:
        row = scores["by_lead"][step - 1] if "by_lead" in scores else scores
        sides = drawn[field].values[:, :, step - 1], data[field].values[starts + step * record.lead]
        rows.append(
            {x: record.unit * row[x]["mean"]["crps"] for x in BASELINES if x in row}
            | {"crps": record.unit * row["mean"]["crps"], "spread": row["mean"]["spread_skill"]}
            | {"dry": [float(np.mean(x[~np.isnan(x)] == 0)) for x in sides]}
            | {"tail": [record.unit * float(np.nanpercentile(x, 99.9)) for x in sides]}
        )
    seconds = float((FOLDER / f"{key}-seconds.json").read_text())
    return {"rows": rows, "history": model.model.schema.history, "seconds": seconds}


def main(folder, names, seeds, steps):
    table, rain = [], []
    for name in names:
        runs = [
            remembered(key_of(name, seed, steps), partial(measured, folder, name, seed, steps))
            for seed in seeds
        ]
        seconds = np.mean([run["seconds"] for run in runs])
        print(f"{name}: a history of {runs[0]['history']}, and {seconds:.0f} s of training")
        for place, step in enumerate(RECORDS[name].steps):
            rows = [run["rows"][place] for run in runs]
            mean = {key: np.mean([row[key] for row in rows], axis=0) for key in rows[0]}
            best = min(mean.keys() & BASELINES, key=mean.get)
            own = f"{mean['crps']:.3f} ± {np.std([row['crps'] for row in rows]):.3f}"
            rival = f"{mean[best]:.3f}, `{best}`"
            table.append([name, step, own, rival, mean["crps"] / mean[best], mean["spread"]])
            rain += [[step, *mean["dry"], *mean["tail"]]] if name == "rain" else []
    print_table(["Record", "Steps", "CRPS", "Best baseline", "Ratio", "`spread_skill`"], table)
    if rain:
        print_table(["Days", "Dry share", "True", "99.9th percentile", "True"], rain)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--names", nargs="+", choices=RECORDS, default=list(RECORDS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--steps", type=int, help="with 1, the regressions forecast alone")
    print(machine())
    main(**vars(parser.parse_args()))
