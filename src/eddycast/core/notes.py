"""Collect warnings as text that an output can carry."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from eddycast.core.errors import InputWarning, naming_flags


@contextmanager
def noting_warnings(paths: Iterable[Path]) -> Iterator[list[str]]:
    """When the block ends, the list gets a line for each `InputWarning`, and all are given.

    A file may be shared, so the lines leave out the folders of `paths`.
    """
    notes: list[str] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", InputWarning)
            yield notes
    finally:
        for each in caught:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
    with naming_flags():  # so that a command and its call write the same file
        texts = [str(each.message) for each in caught if issubclass(each.category, InputWarning)]
    folders = {os.path.join(x, "") for path in paths for x in path.parents} if texts else set()
    longest_first = "|".join(map(re.escape, sorted(folders - {os.sep}, key=len, reverse=True)))
    lines = (re.sub(rf"(?<![\w/])({longest_first})", "", text) for text in texts)
    notes += dict.fromkeys(" ".join(line.split()) for line in lines)
