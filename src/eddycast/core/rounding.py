"""How much of a value may be only the rounding of the data that it came from."""

import numpy as np
from numpy.typing import DTypeLike


def rounding_of(*dtypes: DTypeLike) -> float:
    """Return the share of a value that is no signal in data of the least precise of these types."""
    return 1e-12 if all(np.dtype(x) == np.float64 for x in dtypes) else 1e-6
