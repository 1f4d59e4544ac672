"""Small OpenFOAM cases written as text, so that reading them needs no solver."""

import shutil

import numpy as np


def write(path, kind, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    header = f"version 2.0; format ascii; class {kind}; object {path.name};"
    path.write_text(f"FoamFile\n{{ {header} }}\n{body}\n", newline="\n")


def listed(items):
    return f"{len(items)}\n(\n" + "\n".join(map(str, items)) + "\n)"


def write_block(folder, frames, kinds=("wall",) * 4, first=0, name="T"):
    """Cells of 0.1 × 0.2 from column `first` on. `kinds` are those of the four outer patches."""
    rows, columns = next(iter(frames.values())).shape
    ids = np.arange(2 * (rows + 1) * (columns + 1)).reshape(2, rows + 1, columns + 1)
    cells = np.arange(rows * columns).reshape(rows, columns)

    def face(corners, flip):
        a, b, d, c = corners.ravel()
        return f"4({a} {b} {c} {d})" if flip else f"4({a} {d} {c} {b})"

    def side(j, i, dj, di):
        corners = ids[:, j : j + 2, i + (di > 0)] if di else ids[:, j + (dj > 0), i : i + 2]
        return face(corners, di - dj > 0), cells[j, i]

    spots = list(np.ndindex(rows, columns))
    inner = [
        (*side(j, i, dj, di), cells[j + dj, i + di])
        for j, i in spots
        for dj, di in ((0, 1), (1, 0))
        if j + dj < rows and i + di < columns
    ]
    patches = {
        "left": [side(j, 0, 0, -1) for j in range(rows)],
        "right": [side(j, columns - 1, 0, 1) for j in range(rows)],
        "low": [side(0, i, -1, 0) for i in range(columns)],
        "high": [side(rows - 1, i, 1, 0) for i in range(columns)],
        "sides": [
            (face(ids[k, j : j + 2, i : i + 2], k), cells[j, i]) for k in (0, 1) for j, i in spots
        ],
    }
    faces, entries, conditions = list(inner), [], ""
    pairs = zip(patches.items(), (*kinds, "empty"), strict=True)
    # Processor patches come last, and leave the patch of the whole case without faces.
    for (patch, own), kind in pairs:
        if kind.startswith("processor"):
            entries.append(
                f"{patch} {{ type {kind.split()[1]}; nFaces 0; startFace {len(faces)}; }}"
            )
        else:
            entries.append(f"{patch} {{ type {kind}; nFaces {len(own)}; startFace {len(faces)}; }}")
            faces += own
        conditions += f"{patch} {{ type zeroGradient; }}"
    for (patch, own), kind in zip(patches.items(), kinds, strict=False):
        if kind.startswith("processor"):
            place = f"nFaces {len(own)}; startFace {len(faces)};"
            entries.append(f"proc_{patch} {{ type {kind.split()[0]}; {place} }}")
            conditions += f"proc_{patch} {{ type zeroGradient; }}"
            faces += own

    mesh = folder / "constant" / "polyMesh"
    points = [f"({(first + i) / 10} {j / 5} {k / 10})" for k, j, i in np.ndindex(ids.shape)]
    write(mesh / "points", "vectorField", listed(points))
    write(mesh / "faces", "faceList", listed([x[0] for x in faces]))
    write(mesh / "owner", "labelList", listed([x[1] for x in faces]))
    write(mesh / "neighbour", "labelList", listed([x[2] for x in inner]))
    write(mesh / "boundary", "polyBoundaryMesh", listed(entries))
    for time, values in frames.items():
        write(
            folder / str(time) / name,
            "volScalarField",
            f"dimensions [0 0 0 1 0 0 0];\ninternalField nonuniform List<scalar> "
            f"{listed(values.ravel())};\nboundaryField {{ {conditions} }}",
        )


def write_case(case, frames, cyclic="", decomposed=False):
    """`frames` hold the field T by time. A decomposed case is cut in two along x."""
    write(case / "system" / "controlDict", "dictionary", "deltaT 1;")
    x, y = ("cyclic" if axis in cyclic else "wall" for axis in "xy")
    if not decomposed:
        write_block(case, frames, (x, x, y, y))
        return
    end, cut = "processorCyclic cyclic" if x == "cyclic" else x, f"processor {x}"
    for rank, kinds in enumerate([(end, cut, y, y), (cut, end, y, y)]):
        halves = {time: np.hsplit(values, 2)[rank] for time, values in frames.items()}
        first = rank * next(iter(halves.values())).shape[1]
        write_block(case / f"processor{rank}", halves, kinds, first)


def collate(case):
    """Join the two processors' files as the collated file handler does."""
    for path in (x for x in (case / "processor0").rglob("*") if x.is_file()):
        name = path.relative_to(case / "processor0")
        blocks = path.read_text(), (case / "processor1" / name).read_text().split("}", 1)[1]
        body = "".join(f"\n// Processor{i}\n\n{len(x)}\n({x})" for i, x in enumerate(blocks))
        write(case / "processors2" / name, "decomposedBlockData", body)
    for rank in (0, 1):
        shutil.rmtree(case / f"processor{rank}")
