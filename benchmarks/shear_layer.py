"""The default model's scores on the shear layer."""

from common import machine, print_table, shear_layer, trained

import eddycast as ec

SCORES = ("w1", "crps", "spread_ratio", "spectrum_error")


def main():
    print(machine())
    training, test = shear_layer("train"), shear_layer("test")
    model = trained("default-1500", training, steps=1500)
    rows = []
    for sampler, steps in [("ab2", 8), ("euler", 8), ("ab2", 32)]:
        ensemble = model.sample(test, sampler=sampler, steps=steps)
        scores = ec.evaluate(ensemble, test, climatology=training)
        rows.append((f"rectified, `{sampler}`, {scores['network_calls']} calls", scores["mean"]))
    climatology = scores["climatology"]["mean"]
    rows += [("noise floor", scores["mean"]["noise_floor"]), ("climatology", climatology)]
    print_table(
        ["", *(f"`{key}`" for key in SCORES), "`w1` / climatology's"],
        [
            [name, *(row[key] for key in SCORES), row["w1"] / climatology["w1"]]
            for name, row in rows
        ],
    )


if __name__ == "__main__":
    main()
