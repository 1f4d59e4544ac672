"""Decide whether two texts spell the same unit."""

import re

# Names are read in any case and in the plural. Symbols are not: mm is not Mm, and ms is not m.
NAMES = {
    "K": "kelvin degk deg_k degree_k degrees_k degree_kelvin degrees_kelvin",
    "degC": "celsius °c degc deg_c degree_c degrees_c degree_celsius degrees_celsius",
    "m": "meter metre",
    "cm": "centimeter centimetre",
    "mm": "millimeter millimetre",
    "km": "kilometer kilometre",
    "s": "sec second",
    "h": "hr hour",
    "d": "day",
    "g": "gram",
    "kg": "kilogram",
    "Pa": "pascal",
    "hPa": "hectopascal millibar mbar",
    "W": "watt",
    "J": "joule",
    "N": "newton",
    "%": "percent",
    "degree": "degree deg °",
}
SYMBOLS = {name + s: x for x, names in NAMES.items() for name in names.split() for s in ("", "s")}
FACTOR = re.compile(r"[\s.*·]*(/?)\s*(?:\(([^()]+)\)|([^\W\d]+|°C?|%)(?:\^|\*\*)?([-+]?\d+)?)")


def same_units(ours: str, theirs: str) -> bool:
    """Missing units agree with any."""
    return not (ours and theirs) or sorted(_factors(ours)) == sorted(_factors(theirs))


def _factors(units: str) -> list[tuple[str, int]]:
    """Return the symbols and their powers. None cancel, since kg/kg is not mol/mol."""
    text = re.sub(r"^1\s*/", "/", units.strip().replace(" per ", "/"))
    text = re.sub(r"(?i)\b(deg|degrees?) (?=(c|k|celsius|kelvin)$)", r"\1_", text)
    if FACTOR.sub("", text):
        return [(text, 1)]
    found = []
    for slash, group, name, power in FACTOR.findall(text):
        own = _factors(group) if group else [(SYMBOLS.get(name.lower(), name), int(power or 1))]
        found += [(symbol, -n if slash else n) for symbol, n in own]
    return found
