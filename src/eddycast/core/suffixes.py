"""Check the format that an output's suffix promises."""

from pathlib import Path

from eddycast.core.errors import InputError

NETCDF = (".nc", ".nc4", ".netcdf", ".cdf", ".h5", ".hdf5", ".hdf")
ZARR, NUMPY, MODEL, PAGE = (".zarr",), (".npy",), (".safetensors",), (".html", ".htm")
FOREIGN = (
    ".npz .mat .nc3 .h4 .hdf4 .he5 .jld2 .fits .parquet .feather .arrow .bp "
    ".grib .grib1 .grib2 .grb .grb1 .grb2 "
    ".vtk .vti .vtr .vts .vtu .vtp .vtm .pvd .pvti .pvtr .pvts .pvtu .vtkhdf .series "
    ".xdmf .xmf .foam .case .cgns .plt .exo .msh .stl "
    ".pt .pth .ckpt .pkl .pickle .joblib .onnx .keras .pb .tflite .gguf "
    ".csv .tsv .txt .json .toml .yaml .yml .xml .xls .xlsx .md .tex .ipynb .py .docx .pptx "
    ".png .jpg .jpeg .gif .bmp .tif .tiff .webp .svg .eps .ps .pdf .mp4 .avi .mov .webm "
    ".zip .tar .gz .tgz .bz2 .xz .zst .7z"
)
KNOWN = frozenset((*NETCDF, *ZARR, *NUMPY, *MODEL, *PAGE, *FOREIGN.split()))


def has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.suffix.lower() in suffixes


def check_suffix(path: Path, *formats: tuple[str, ...]) -> None:
    """Refuse a suffix that names none of the `formats`. With none given, `path` is a folder.

    An ending that names no format, as in `run.v2`, is only a part of the name.
    """
    fits = any(has_suffix(path, x) for x in formats) if formats else path.is_dir()
    if path.suffix.lower() in KNOWN and not fits:
        choices = " or ".join(suffixes[0] for suffixes in formats)
        fix = f"end its name in {choices}" if formats else "name a folder"
        raise InputError(f"the output {path} cannot be a {path.suffix} file; {fix}")
