"""Generative methods. The first entry of the table is the default."""

from eddycast.methods.base import Method
from eddycast.methods.rectified import Rectified

METHODS: dict[str, type[Method]] = {
    "rectified": Rectified,
}

__all__ = ["METHODS", "Method"]
