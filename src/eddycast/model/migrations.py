"""Model files of earlier format versions, brought up to the current one as they are read."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from eddycast.ops.compensated import stacked

Header = dict[str, Any]
Tensors = dict[str, Tensor]


def _from_version_1(header: Header, tensors: Tensors) -> None:
    """It mapped a state to the next, with one mask and no scalars, calibration or constraints."""
    layout = header.pop("layout") | {"conserved": [], "divergence_free": []}
    tensors["constraints.floors"] = torch.zeros(len(layout["fields"]), dtype=torch.float64)
    header["task"] = {"outputs": layout, "inputs": layout, "lead": header.pop("lead")}
    for name in ("scalar_mean", "scalar_scale", "scalar_log"):
        tensors[f"scaling.{name}"] = torch.zeros(0, dtype=torch.float64)
    tensors["spread"] = torch.ones_like(tensors["scaling.carry"], dtype=torch.float32)
    if "mask" in tensors:
        mask = tensors["mask"].expand(len(layout["fields"]), *tensors["mask"].shape)
        tensors["mask"], tensors["seen.input_mask"] = mask.clone(), mask.clone()


def _from_version_2(header: Header, tensors: Tensors) -> None:
    """It lacked only the checksum."""


def _from_version_3(header: Header, tensors: Tensors) -> None:
    """It had one scaling in float64 in place of the transforms, and other names."""
    for name in [x for x in tensors if x.startswith("prior.")]:
        tensors[name.replace("prior.", "predictor.", 1)] = tensors.pop(name)
    header["schema"] = header.pop("task")
    inputs, outputs = (header["schema"][side] for side in ("inputs", "outputs"))
    floors = tensors.pop("constraints.floors")
    if any(outputs.get(kind) for kind in ("conserved", "positive", "gas")):
        tensors["constraints.balances.floors"] = floors.float()
    if "mask" in tensors:
        tensors["mask.cells"] = tensors.pop("mask")
    stored = {
        x.partition(".")[2]: tensors.pop(x) for x in list(tensors) if x.startswith("scaling.")
    }
    mean, scale, carry = stored["target_mean"], stored["target_scale"], stored["carry"]
    found = {
        "fields.mean": stacked(stored["input_mean"]),
        "fields.scale": stored["input_scale"],
        "scalars.normalization.mean": stacked(stored["scalar_mean"]),
        "scalars.normalization.scale": stored["scalar_scale"],
    }
    if "linear.patterns" in stored:  # it stood in for the plain forecast of each field that varies
        varies = scale > 0
        found |= {
            "targets.linear.cells.mean": stacked(stored["linear.mean"]),
            "targets.linear.cells.scale": stored["linear.std"],
            "targets.linear.patterns": stored["linear.patterns"],
            "targets.linear.responses": stored["linear.responses"] * varies,
            "targets.linear.offset": stacked(stored["linear.offset"] * varies),
            "targets.linear.carry": stored["linear.carry"] * varies,
        }
        scale, carry = stored["linear.scale"] * varies, carry * ~varies
        mean = (mean * ~varies).expand_as(scale)
    found |= {"targets.normalization.mean": stacked(mean), "targets.normalization.scale": scale}
    if carry.any():
        names = [field["name"] for field in inputs["fields"]]
        sources = [names.index(x["name"]) if x["name"] in names else 0 for x in outputs["fields"]]
        found["targets.residual.carry"] = carry
        found["targets.residual.filling"] = stored["input_mean"][sources]
    tensors |= {f"scaling.{name}": values.float() for name, values in found.items()}
    tensors["scaling.scalars.logarithm.taken"] = stored["scalar_log"] > 0


def _from_version_4(header: Header, tensors: Tensors) -> None:
    """A perturbation kept one size through a rollout, and the noise was never scaled down."""
    header.setdefault("perturbation", 0.0)
    header |= {"growth": [0.0, 1], "temperature": 1.0}


def _from_version_5(header: Header, tensors: Tensors) -> None:
    """It had no dense blocks, and each part of the dispersion was an entry of its own."""
    power, until = header.pop("growth")
    header["dispersion"] = {
        "size": header.pop("perturbation"),
        "power": power,
        "until": until,
        "fades_after": header.pop("fades_after", None),
        "temperature": header.pop("temperature"),
    }
    network = header["options"]["network"]
    if network["name"] == "unet":
        network["dense"] = False


def _from_version_6(header: Header, tensors: Tensors) -> None:
    """It was trained with no critic, and its network had no shot noise."""
    method, network = header["options"]["method"], header["options"]["network"]
    if method["name"] == "one-step":
        method["adversarial_weight"] = 0.0
    if network["name"] == "unet":
        network["shot_noise"] = False


def _from_version_7(header: Header, tensors: Tensors) -> None:
    """It held no coordinates. A linear pattern spanned all frames, and only one was carried."""
    header["coordinates"] = []
    history, prefix = header["schema"].get("history", 1), "scaling.targets.linear."
    if f"{prefix}patterns" not in tensors:
        return
    patterns, carry = tensors[f"{prefix}patterns"], tensors[f"{prefix}carry"]
    count = len(patterns)
    # Each frame's part of a pattern becomes a pattern, which counts in that frame alone.
    tensors[f"{prefix}patterns"] = patterns.unflatten(
        1, (history, patterns.shape[1] // history)
    ).flatten(0, 1)
    mixing = torch.einsum("fg,pq->fpgq", torch.eye(history), torch.eye(count))
    tensors[f"{prefix}mixing"] = mixing.flatten(0, 2).contiguous()
    tensors[f"{prefix}carry"] = torch.stack([carry, *[torch.zeros_like(carry)] * (history - 1)])


MIGRATIONS: dict[int, Callable[[Header, Tensors], None]] = {
    1: _from_version_1,
    2: _from_version_2,
    3: _from_version_3,
    4: _from_version_4,
    5: _from_version_5,
    6: _from_version_6,
    7: _from_version_7,
}
"""Each changes a file of its version, in place, into one of the next."""
