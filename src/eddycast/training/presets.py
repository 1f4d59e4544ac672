"""Sets of defaults: the papers' own, and those for unconditional data."""

from typing import Any

from eddycast.core.options import merged, name_in

# The ReFlow paper's Tables 5 and 6, and its Appendix L.
UVIT_22M = {
    "widths": (64, 128, 256),
    "blocks": 4,
    "heads": 8,
    "embedding": 128,
    "stem": 128,
    "upsampling": 3,
    "gencfd": True,
    "dropout": 0.1,
}
UVIT_5M = UVIT_22M | {"widths": (64, 128)}
FNO_11M = {"width": 47, "modes": 24, "blocks": 4, "lifting": 256, "embedding": 128}
FNO_RATE = 1e-3
PLAIN_FLOW = {"tau_law": "uniform", "sampler": "euler", "time_powers": (1, 1)}
GENCFD: dict[str, Any] = {"sigma_power": 1, "data_std": 0.5, "least_sigma": 1e-4}

SHARED = {
    "steps": 120_000,
    "batch_size": 16,
    "optimizer": "adam",
    "learning_rate": 3e-4,
    "schedule": "cosine",
    "average_decay": 0.9999,
    "validation": 0.2,
    "symmetries": (),
    "laws": False,
    "carry": "change",
    "pushforward": 0,
    "linear": False,
    "calibrate": False,
}
BY_METHOD: dict[str, dict[str, Any]] = {
    "rectified": {"network": UVIT_22M, "method": PLAIN_FLOW},
    "momentum": {"network": UVIT_22M, "method": PLAIN_FLOW, "steps": 70_000},
    "diffusion": {"network": UVIT_5M, "method": GENCFD},
    "diffusion-fno": {
        "network": UVIT_5M,
        "method": GENCFD | {"fno": FNO_11M},
        # 100,000 steps of the FNO, and 120,000 of diffusion.
        "prior": {"share": 100 / 220, "learning_rate": FNO_RATE},
    },
    "one-step": {"network": UVIT_22M},
    "fno": {"network": FNO_11M, "learning_rate": FNO_RATE, "steps": 100_000},
    "uvit": {"network": UVIT_5M, "steps": 100_000},
}


def with_paper_settings(method: str, given: dict[str, Any]) -> dict[str, Any]:
    """Return the paper's settings for `method`, wherever `given` is silent."""
    settings = merged(SHARED | {"method": method}, BY_METHOD[method])
    if given.get("minutes") is not None:
        del settings["steps"]
    return merged(settings, given)


POINTS = {"network": "mlp", "batch_size": 256}
"""Points are cheap, and need large batches."""


def with_unconditional_settings(given: dict[str, Any]) -> dict[str, Any]:
    """With nothing given, a flow must find all scales itself, at every tau and in more steps."""
    name = name_in(given.get("method")) or "rectified"
    flow = {"tau_law": "uniform", "sampler_steps": 32} if name in ("rectified", "momentum") else {}
    return merged({"method": {"name": name} | flow}, given)
