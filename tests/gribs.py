"""Small GRIB messages, written with ecCodes."""

import eccodes
import numpy as np

PATTERN = np.arange(20.0).reshape(4, 5)
GRID = {
    "Ni": 5,
    "Nj": 4,
    "latitudeOfFirstGridPointInDegrees": 53,
    "latitudeOfLastGridPointInDegrees": 50,
    "longitudeOfFirstGridPointInDegrees": 0,
    "longitudeOfLastGridPointInDegrees": 4,
    "iDirectionIncrementInDegrees": 1,
    "jDirectionIncrementInDegrees": 1,
}


def message(name, hour, offset=0, edition=2, **keys):
    """Its values are the pattern plus the offset."""
    handle = eccodes.codes_grib_new_from_samples(f"regular_ll_sfc_grib{edition}")
    when = {"dataDate": 20200101 + hour // 24, "dataTime": 100 * (hour % 24)}
    step = {"step": keys.pop("step")} if "step" in keys else {}
    for key, value in (GRID | when | keys | {"shortName": name} | step).items():
        eccodes.codes_set(handle, key, value)
    eccodes.codes_set(handle, "bitsPerValue", 16)
    eccodes.codes_set_values(handle, PATTERN.ravel() + offset)
    whole = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return whole
