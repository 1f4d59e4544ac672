"""How soon the default recipe reaches the w1 that plain float32 AdamW has after 1,500 steps.

Both use the same network, loss and schedule. AdamW's learning rate and the default recipe's step
count are chosen on validation ensembles; the test ensembles only confirm the choice.
"""

from common import machine, print_table, remembered, shear_layer, trained

import eddycast as ec

PLAIN = {"optimizer": "adamw", "precision": "float32", "symmetries": "", "steps": 1500}
RATES = (1e-3, 3e-3, 1e-2)
STEPS = (300, 500, 700, 1000, 1500)


def w1(name, model, split):
    reference = shear_layer(split)
    return remembered(
        f"{name}-{split}", lambda: ec.evaluate(model.sample(reference), reference)["mean"]["w1"]
    )


def attempt(name, **options):
    model, seconds = trained(name, shear_layer("train"), **options)
    return {"name": name, "model": model, "seconds": seconds, "w1": w1(name, model, "validation")}


def main():
    plain = [attempt(f"adamw-{rate:g}", learning_rate=rate, **PLAIN) for rate in RATES]
    best = min(plain, key=lambda run: run["w1"])
    tuned = []
    for steps in STEPS:
        tuned.append(attempt(f"default-{steps}", steps=steps))
        if tuned[-1]["w1"] <= best["w1"]:
            break
    print(machine())
    print_table(
        ["run", "validation `w1`", "test `w1`", "seconds", "time / best AdamW's"],
        [
            [
                run["name"],
                run["w1"],
                w1(run["name"], run["model"], "test") if run in (best, tuned[-1]) else "",
                round(run["seconds"]),
                run["seconds"] / best["seconds"],
            ]
            for run in plain + tuned
        ],
    )


if __name__ == "__main__":
    main()
