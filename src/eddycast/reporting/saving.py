"""Pages and figures on disk."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from matplotlib.figure import Figure

from eddycast.core.errors import InputError
from eddycast.core.files import PathLike, replacing
from eddycast.core.locks import claiming, sole_writer_in
from eddycast.core.suffixes import PAGE


@contextmanager
def claiming_page(
    page: PathLike | None, pdf: PathLike | None, force: bool, inputs: Iterable[object]
) -> Iterator[None]:
    """Check the outputs for a page and its figures, and keep other jobs from them."""
    with ExitStack() as stack:
        if page is not None:
            stack.enter_context(claiming(page, force, inputs, PAGE))
        if pdf is not None:
            stack.enter_context(sole_writer_in(pdf))
            if not force and any(Path(pdf).expanduser().glob("*.pdf")):
                raise InputError(f"{pdf} already holds PDF files; pass --force to write there")
        yield


def save_pdfs(figures: Iterable[tuple[str, Figure]], folder: PathLike) -> None:
    for name, figure in figures:
        with replacing(Path(folder, f"{name}.pdf")) as draft:
            figure.savefig(draft, dpi=200)


def save_page(page: str, path: PathLike) -> None:
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def labels_of(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Return the file names, numbered where two agree. Folders stay out of a shared page."""
    stems = [Path(name).stem for name in names]
    used = [*stems, *taken]
    return [f"{stem} {i + 1}" if used.count(stem) > 1 else stem for i, stem in enumerate(stems)]
