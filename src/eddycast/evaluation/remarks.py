"""The sentences that follow a verdict: how the last lead time's scores stand to their floors."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

SPECTRUM, NEAR_FLOOR = 1.25, 1.5

Scores = Mapping[str, Any]


def remarks(scores: Scores, shortest_axis: int) -> list[str]:
    found = list(filter(None, [_distance(scores), _spread(scores), _scales(scores, shortest_axis)]))
    if "by_lead" in scores and found:
        found[0] = f"At the last step, i{found[0][1:]}"
    return found


def _distance(scores: Scores) -> str:
    pairs = [(own["w1"], own["noise_floor"]["w1"]) for own in scores["fields"].values()]
    if not (ratios := [w1 / floor for w1, floor in pairs if floor]):
        return ""
    ratio = sum(ratios) / len(ratios)
    near = ", which is close to the best possible" if ratio < NEAR_FLOOR else ""
    return f"Its Wasserstein distance is {ratio:.1f} times the noise floor{near}."


def _spread(scores: Scores) -> str:
    own = scores["mean"]
    ratio, floor = own["spread_ratio"], own["noise_floor"]["spread_ratio"]
    if ratio is not None and floor:
        return f"Its spread is {ratio / floor:.2f} times the reference's overall."
    if own["spread_skill"] is None:
        return ""
    return f"Its spread is {own['spread_skill']:.2f} times the error of its mean overall."


def _scales(scores: Scores, shortest_axis: int) -> str:
    spectra = [x["spectrum"] for x in scores["details"].values() if x["spectrum"]]
    if not spectra:
        return "It has no spectrum, being constant or too small; see the structure function."
    good = np.ones(len(spectra[0]["reference"]), bool)
    for spectrum in spectra:
        ratios = np.divide(spectrum["ensemble"], spectrum["reference"])
        # Members with far too much energy also scatter far more, which must not excuse them.
        noise = np.array(spectrum["relative_standard_error"]) / np.maximum(ratios, 1)
        good &= np.abs(np.log(ratios)) < math.log(SPECTRUM) + 3 * noise
    held, within = int(np.cumprod(good).sum()), f"within {SPECTRUM - 1:.0%} and sampling noise"
    if held == len(good):
        return f"Its spectrum holds, {within}, at every scale."
    if not held:
        return f"Its spectrum is not {within} even at the largest scale."
    waves = f"waves of about {shortest_axis / held:.0f} cells"
    return f"Its spectrum holds, {within}, down to shell {held}, or {waves}."
