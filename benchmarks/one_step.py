"""The default method: against the others, with more training, part by part, and its speed and laws.

Name sections, such as `tables speed`, to run only those.
"""

import statistics
import sys

import shortcut  # noqa: F401
from common import FOLDER, machine, print_table, remembered, shear_layer, trained
from reflow import FOUR, STUDIES, rows_of, show

import eddycast as ec
from eddycast.core.toml import read_toml
from eddycast.model.dispersion import Dispersion
from eddycast.studies.sources import reference_sources, training_files
from eddycast.studies.store import Store
from eddycast.studies.study import Study

FLOWS = ("shear-layer", "cloud-shock", "richtmyer-meshkov")


def files_of(study):
    """Its training data and first reference."""
    parsed, store = Study.parse(read_toml(STUDIES / f"{study}.toml")), Store(FOLDER)
    return training_files(parsed, store)[0].path, reference_sources(parsed, store)[0].file.path


def model_of(study, name):
    return FOLDER / next(row["files"][0] for row in rows_of(study) if row["model"] == name)


def tables():
    labels = {"": "model", "Steps": "training_steps", "Calls": "network_calls"}
    for flow in FLOWS:
        show(flow, rows_of(f"defaults-{flow}"), labels)


def seeds():
    rows, test = [], shear_layer("test")
    for seed in range(4):
        model = trained(f"one-step-seed-{seed}", shear_layer("train"), steps=1389, seed=seed)
        calibrated = ec.evaluate(model.sample(test, precision="auto"), test, details=False)["mean"]
        model.model.spread.fill_(1)
        model.model.dispersion = Dispersion(0.0)
        plain = ec.evaluate(model.sample(test, precision="auto"), test, details=False)["mean"]
        rows.append([seed, *(f"{calibrated[key]:.3f} ({plain[key]:.3f})" for key in FOUR)])
    print_table(["Seed", *(f"`{key}`" for key in FOUR)], rows)


def long():
    show("More data and steps", rows_of("one-step-long"), {"Reference": "reference", "": "model"})


def ideas():
    study = read_toml(STUDIES / "one-step-ideas.toml")
    rows = rows_of("one-step-ideas")
    lawless = study | {
        "methods": {"name": "one-step", "label": "no laws"},
        "train": {"laws": False},
    }
    other = study | {"methods": ["shortcut"], "budget": {"steps": 375, "time_of": "one-step"}}
    more = [ec.compare(x, output=FOLDER)["rows"][0] for x in (lawless, other)]
    show("Ideas", rows[:-2] + more + rows[-2:], {"": "model", "Steps": "training_steps"}, FOUR)


def speed():
    def measure(flow):
        study = f"defaults-{flow}"
        fast, slow = (ec.load(model_of(study, name)) for name in ("one-step", "diffusion"))
        start = ec.simulate(flow, samples=1, seed=1, progress=False)

        def seconds(model, members):
            return model.sample(start, members=members).sampling_seconds / members

        seconds(fast, 16)
        rounds = [(seconds(fast, 256), seconds(slow, 16), seconds(fast, 256)) for _ in range(3)]
        found = [((a + c) / 2, b, 2 * b / (a + c)) for a, b, c in rounds]
        return list(map(statistics.median, zip(*found, strict=True)))

    found = {
        flow: remembered(f"one-step-speed-{flow}", lambda x=flow: measure(x)) for flow in FLOWS
    }
    print_table(
        ["Flow", "`one-step` (ms / member)", "`diffusion`, 128 calls", "Ratio"],
        [
            [flow, f"{1e3 * a:.2f}", f"{1e3 * b:.0f}", f"{ratio:.0f}"]
            for flow, (a, b, ratio) in found.items()
        ],
    )


def laws():
    rows = []
    for flow in FLOWS:
        study = f"defaults-{flow}"
        test = files_of(study)[1]
        drawn = ec.load(model_of(study, "one-step")).sample(test, members=250)
        worst = {}
        for law in ec.evaluate(drawn, test)["physics"]:
            name = f"least {law['of']}" if law["measure"] == "least" else law["measure"]
            worst[name] = max(worst.get(name, law["ensemble"]), law["ensemble"])
        found = ", ".join(f"{name} {value:.2g}" for name, value in worst.items())
        rows.append([flow, drawn.sizes["case"] * 250, found])
    print_table(["Flow", "Members", "In the worst"], rows)


if __name__ == "__main__":
    print(machine())
    for name in sys.argv[1:] or ("tables", "seeds", "long", "ideas", "speed", "laws"):
        globals()[name]()
