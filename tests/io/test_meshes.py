import json
import os
import re
import shutil
import subprocess

import h5py
import numpy as np
import pytest
import pyvista
from foam_cases import collate, write, write_block, write_case
from helpers import quick, slow
from hypothesis import given, settings
from hypothesis import strategies as st

import eddycast as ec
from eddycast.io.formats import resampling
from eddycast.io.formats.meshes import open_mesh
from eddycast.io.metadata import metadata_of
from eddycast.io.options import DataOptions
from eddycast.io.reader import read


def holed_mesh(time):
    """Triangles on [0, 2] × [0, 1], less a square, with fields that are linear in space."""
    mesh = pyvista.ImageData(
        dimensions=(17, 9, 1), spacing=(1 / 8, 1 / 8, 1)
    ).cast_to_unstructured_grid()
    x, y, _ = mesh.cell_centers().points.T
    mesh = mesh.extract_cells(np.maximum(abs(x - 1), abs(y - 0.5)) > 0.25).triangulate()
    x, y, _ = mesh.points.T
    mesh["p"], mesh["U"] = x + 10 * y + time, np.stack([y, -x, 0 * x], axis=1)
    return mesh


@pytest.mark.parametrize("index", [None, "run.pvd", "run.vtu.series"])
def test_a_vtk_series_is_resampled_with_its_obstacle_masked(tmp_path, index):
    steps = {f"flow_{5 * step}.vtu": 5.0 * step for step in range(4)}
    for name, time in steps.items():
        holed_mesh(time).save(tmp_path / name)
    rows = "".join(f'<DataSet timestep="{t}" file="{name}"/>' for name, t in steps.items())
    texts = {
        "run.pvd": f'<VTKFile type="Collection"><Collection>{rows}</Collection></VTKFile>',
        "run.vtu.series": json.dumps({"files": [{"name": n, "time": t} for n, t in steps.items()]}),
    }
    if index:
        (tmp_path / index).write_text(texts[index])
    series = read(tmp_path, DataOptions(grid=(8, 4)))
    assert series.layout.names == ("p", "U_x", "U_y")
    y, x = np.meshgrid((np.arange(4) + 0.5) / 4, (np.arange(8) + 0.5) / 4, indexing="ij")
    expected = np.where(np.maximum(abs(x - 1), abs(y - 0.5)) > 0.25, x + 10 * y + 15, np.nan)
    np.testing.assert_allclose(series.read()[0, 0, -1, 0], expected, rtol=1e-6)
    drawn = quick(tmp_path, grid=(8, 4)).sample(tmp_path, members=2)
    assert drawn.time.values.tolist() == [20]
    np.testing.assert_array_equal(drawn.p[0, 0, 0].isnull(), np.isnan(expected))


def test_a_regular_vtk_grid_keeps_its_cells(tmp_path):
    values = np.random.default_rng(0).normal(size=(2, 3, 4, 5))
    for step, frame in enumerate(values):
        grid = pyvista.ImageData(dimensions=(6, 5, 4))
        grid.cell_data["T"] = frame.ravel()
        grid.save(tmp_path / f"T{step}.vti")
    np.testing.assert_array_equal(read(tmp_path).read()[0, 0, :, 0], values)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def box(xs, ys, zs=(0.0, 0.1)):
    return pyvista.RectilinearGrid(*map(np.float64, (xs, ys, zs))).cast_to_unstructured_grid()


def opened(mesh, folder, sizes=None, name="mesh.vtu"):
    mesh.save(folder / name)
    return open_mesh(folder / name, sizes).isel(time=0)


def write_pvd(path, rows):
    entries = "".join(f'<DataSet timestep="{time}" file="{name}"/>' for time, name in rows)
    path.write_text(f'<VTKFile type="Collection"><Collection>{entries}</Collection></VTKFile>')
    return path


def test_an_index_cannot_name_a_pickle(tmp_path):
    (tmp_path / "a.pkl").touch()
    (tmp_path / "a.series").write_text(json.dumps({"files": [{"name": "a.pkl", "time": 0}]}))
    for index in (tmp_path / "a.series", write_pvd(tmp_path / "a.pvd", [(0, "a.pkl")])):
        with pytest.raises(ec.InputError, match="not a VTK file"):
            ec.inspect(index)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    graded=st.booleans(),
    layers=st.sampled_from([1, 3]),
    aspect=st.sampled_from([1, 0.013, 40]),
    rounded=st.booleans(),
)
def test_cells_on_a_lattice_are_kept_exactly(
    tmp_path_factory, seed, graded, layers, aspect, rounded
):
    rng = np.random.default_rng(seed)
    xs, ys = np.linspace(-1, 2, 8) * aspect, np.cumsum((1.6 if graded else 1) ** np.arange(6)) / 7
    mesh, values = box(xs, ys, np.arange(layers + 1) / 3), rng.normal(size=(layers, 5, 7))
    values[:, 1:3, 2 : rng.integers(2, 6)] = np.nan
    mesh.cell_data["T"] = values.ravel()
    mesh = mesh.extract_cells(rng.permutation(np.flatnonzero(~np.isnan(values))))
    if rounded:
        mesh.points = np.char.mod("%.6g", np.asarray(mesh.points)).astype("f4")
    found = opened(mesh.cell_data_to_point_data(pass_cell_data=True), tmp_path_factory.mktemp("m"))
    np.testing.assert_array_equal(found["T"], values.squeeze())
    np.testing.assert_allclose(found.y, (ys[1:] + ys[:-1]) / 2, rtol=1e-4)
    np.testing.assert_allclose(np.diff(found.x, 2), 0, atol=1e-12)


def test_a_large_lattice_keeps_every_cell(tmp_path):
    mesh, values = box(range(301), range(241)), noise(240, 300)
    mesh.cell_data["T"] = values.ravel()
    np.testing.assert_array_equal(opened(mesh, tmp_path)["T"], values)


@pytest.mark.parametrize("kind", ["image", "hexahedra", "triangles", "cloud"])
def test_points_on_a_lattice_are_kept_and_one_cell_thick_is_flat(tmp_path, kind):
    layers, values = 2 if kind in ("image", "hexahedra") else 1, noise(5, 6)
    mesh = pyvista.ImageData(dimensions=(6, 5, layers))
    mesh = pyvista.PolyData(mesh.points) if kind == "cloud" else mesh
    mesh.point_data["T"] = np.tile(values.ravel(), layers)
    mesh = mesh if kind == "image" else mesh.cast_to_unstructured_grid()
    mesh = mesh.triangulate() if kind == "triangles" else mesh
    np.testing.assert_array_equal(opened(mesh, tmp_path, name="a.vtk")["T"], values)


def test_a_refined_mesh_is_read_at_its_finest_level(tmp_path):
    coarse, fine = box(range(5), range(5)), box(np.arange(8, 13) / 2, np.arange(9) / 2)
    left, right = noise(4, 4), noise(8, 4, seed=1)
    coarse.cell_data["T"], fine.cell_data["T"] = left.ravel(), right.ravel()
    found = opened(pyvista.MultiBlock([coarse, fine]), tmp_path, name="a.vtm")
    np.testing.assert_array_equal(found["T"], np.hstack([np.kron(left, np.ones((2, 2))), right]))


def test_a_coarser_grid_averages_and_does_not_alias(tmp_path):
    mesh, values = box(range(13), range(9)), noise(8, 12)
    mesh.cell_data["T"] = values.ravel()
    means = values.reshape(4, 2, 4, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(opened(mesh, tmp_path, (4, 4))["T"], means)


def test_an_irregular_mesh_keeps_its_variance_and_its_gradients(tmp_path):
    mesh = box(np.linspace(0, 1, 21), np.linspace(0, 1, 21), [0]).triangulate()
    inner = (abs(mesh.points[:, :2] - 0.5) < 0.49).all(axis=1)
    mesh.points[inner, :2] += 0.005 * noise(inner.sum(), 2)
    mesh.cell_data["T"], mesh.point_data["p"] = noise(800), mesh.points @ [2, 3, 0]
    found = opened(mesh, tmp_path)
    assert len(np.unique(found["T"])) > 0.8 * 800
    assert found["T"].std() == pytest.approx(1, abs=0.1)
    np.testing.assert_allclose(found.p, 3 * found.y + 2 * found.x)


def test_a_default_grid_says_when_it_cannot_resolve_the_mesh(tmp_path):
    edges = np.linspace(0, 1e-3, 5)
    blocks = [box(edges, edges), box([1e-3, 0.5, 1], [0, 0.5, 1])]
    for block in blocks:
        block.cell_data["T"] = noise(block.n_cells)
    with pytest.warns(ec.InputWarning, match="80% of the mesh's cells are finer"):
        opened(pyvista.MultiBlock(blocks), tmp_path, name="a.vtm")


def test_a_still_mesh_is_located_once_and_a_changed_one_again(tmp_path, monkeypatch):
    calls, locate = [], resampling._located
    monkeypatch.setattr(resampling, "_located", lambda *args: calls.append(1) or locate(*args))
    for step in range(4):
        mesh = box(np.linspace(0, 7, 5 if step < 3 else 9), range(5))
        mesh.cell_data["T"] = mesh.cell_centers().points[:, 0] + step
        mesh.save(tmp_path / f"f{step}.vtu")
    found = read(tmp_path, DataOptions(grid=(2, 2))).read()[0, 0, :, 0, 0]
    np.testing.assert_allclose(found, np.arange(4)[:, None] + [1.75, 5.25])
    assert len(calls) == 2


def test_ghost_cells_and_boundary_faces_are_not_data(tmp_path):
    mesh, values = box(range(5), range(4), range(3)), noise(2, 3, 4)
    mesh.cell_data["T"] = values.ravel()
    others = [mesh.extract_cells([0]), box(range(5), range(4), [0])]
    for block, flag in zip([mesh, *others], [0, 1, 0], strict=True):
        block.cell_data["vtkGhostType"] = np.full(block.n_cells, flag, "u1")
    for block in others:
        block.cell_data["T"] = np.full(block.n_cells, 99.0)
    whole = pyvista.MultiBlock([mesh, *others]).combine()
    np.testing.assert_array_equal(opened(whole, tmp_path)["T"], values)


def test_blanked_cells_are_masked(tmp_path):
    mesh, values = pyvista.ImageData(dimensions=(5, 4, 1)).cast_to_structured_grid(), noise(3, 4)
    mesh.cell_data["T"] = values.flatten()
    mesh.hide_cells([5], inplace=True)
    values[1, 1] = np.nan
    np.testing.assert_array_equal(opened(mesh, tmp_path, name="a.vts")["T"], values)


@pytest.mark.parametrize("sizes", [None, (4, 3)])
def test_a_falling_axis_is_read_rising(tmp_path, sizes):
    mesh, values = pyvista.RectilinearGrid(-np.arange(5.0), np.arange(4.0)), noise(3, 4)
    mesh.cell_data["T"] = values.ravel()
    np.testing.assert_array_equal(opened(mesh, tmp_path, sizes, "a.vtr")["T"], values[:, ::-1])


def test_what_is_left_out_is_named(tmp_path):
    for step in range(4):
        mesh = box(range(5), range(5))
        mesh.cell_data["T"], mesh.cell_data["rank"] = noise(16), np.arange(16)
        mesh.field_data["nu"] = [0.1]
        mesh.cell_data["p" if step < 3 else "Q"] = noise(16)
        mesh.save(tmp_path / f"f{step}.vtu")
    index = write_pvd(tmp_path / "run.pvd", [(step, f"f{step}.vtu") for step in range(4)])
    dataset = open_mesh(index, None)
    assert metadata_of(dataset, "skipped") == {
        "rank": "it holds integers",
        "nu": "it is not on the cells or points",
        "Q": "only 1 of 4 frames hold it",
    }
    found = ec.inspect(index)
    assert (set(found["fields"]), found["pairs"]) == ({"T", "p"}, 2)
    assert dataset.Q[-1].notnull().all()


def test_fields_named_like_axes_are_read(tmp_path):
    values = dict(zip(["z", "x", "time"], noise(3, 2, 4, 4), strict=True))
    for step in range(2):
        mesh = pyvista.ImageData(dimensions=(4, 4, 1))
        mesh.point_data.update({name: x[step].ravel() for name, x in values.items()})
        mesh.save(tmp_path / f"f{step}.vti")
    series = read(tmp_path)
    assert series.layout.names == ("z", "x_field", "time_field")
    np.testing.assert_array_equal(series.read()[0, 0], np.stack(list(values.values()), axis=1))


def test_a_curved_surface_is_refused(tmp_path):
    pyvista.Sphere().elevation().save(tmp_path / "ball.vtp")
    with pytest.raises(ec.InputError, match="curved or tilted surface"):
        ec.inspect(tmp_path / "ball.vtp")


def write_pieces(path, values):
    """`values` on 6 × 4 cells, as an index of two pieces."""
    kind = {".pvti": "ImageData", ".pvtr": "RectilinearGrid", ".pvts": "StructuredGrid"}[
        path.suffix
    ]
    array, rows = '<PDataArray type="Float64" {}/>'.format, ""
    for first in (0, 3):
        piece = pyvista.ImageData(dimensions=(4, 5, 1), origin=(first, 0, 0))
        piece = {
            "ImageData": pyvista.ImageData(dimensions=(4, 5, 1)),
            "RectilinearGrid": piece.cast_to_rectilinear_grid(),
            "StructuredGrid": piece.cast_to_structured_grid(),
        }[kind]
        piece.SetExtent(first, first + 3, 0, 4, 0, 0)
        piece.cell_data["T"] = values[:, first : first + 3].ravel()
        name = f"{path.stem}_{first}{path.suffix.replace('p', '')}"
        piece.save(path.with_name(name))
        rows += f'<Piece Extent="{first} {first + 3} 0 4 0 0" Source="{name}"/>'
    geometry = {
        "RectilinearGrid": f"<PCoordinates>{array('') * 3}</PCoordinates>",
        "StructuredGrid": "<PPoints>" + array('NumberOfComponents="3"') + "</PPoints>",
    }.get(kind, "")
    fields = array('Name="T"')
    path.write_text(
        f'<VTKFile type="P{kind}"><P{kind} WholeExtent="0 6 0 4 0 0" Origin="0 0 0" '
        f'Spacing="1 1 1"><PCellData>{fields}</PCellData>{geometry}{rows}</P{kind}></VTKFile>'
    )


@pytest.mark.parametrize("suffix", [".pvti", ".pvtr", ".pvts"])
def test_pieces_are_one_frame(tmp_path, suffix):
    values = noise(2, 4, 6)
    for step, frame in enumerate(values):
        write_pieces(tmp_path / f"f{step}{suffix}", frame)
    wholes = [(step, f"f{step}{suffix}") for step in range(2)]
    parts = [(int(x.name[1]), x.name) for x in tmp_path.glob("f?_?.*")]
    np.testing.assert_array_equal(read(tmp_path).read()[0, 0, :, 0], values)
    for rows in (wholes, parts):
        index = write_pvd(tmp_path / "run.pvd", rows)
        np.testing.assert_array_equal(read(index).read()[0, 0, :, 0], values)
    piece = tmp_path / parts[0][1]
    piece.unlink()
    with pytest.raises(ec.InputError):
        read(write_pvd(tmp_path / "run.pvd", wholes))


def test_parts_may_hold_different_fields(tmp_path):
    values = noise(3, 2, 2)
    for index, (name, first) in enumerate([("T", 0), ("p", 0), ("T", 2)]):
        mesh = box(range(first, first + 3), range(3))
        mesh.cell_data[name] = values[index].ravel()
        mesh.save(tmp_path / f"{index}.vtu")
    found = open_mesh(write_pvd(tmp_path / "a.pvd", [(0, f"{i}.vtu") for i in range(3)]), None)
    np.testing.assert_array_equal(found["T"][0], np.hstack([values[0], values[2]]))
    np.testing.assert_array_equal(found.p[0], np.hstack([values[1], np.full((2, 2), np.nan)]))


def test_every_step_of_a_vtkhdf_file_is_read(tmp_path):
    values = noise(3, 1, 4, 5)
    with h5py.File(tmp_path / "run.vtkhdf", "w") as file:
        root = file.create_group("VTKHDF")
        root.attrs.update(Version=[2, 0], Type=np.bytes_("ImageData"), Origin=np.zeros(3))
        root.attrs.update(WholeExtent=[0, 4, 0, 3, 0, 0], Spacing=np.ones(3))
        root.attrs["Direction"] = np.eye(3).ravel()
        root["PointData/T"], root["Steps/Values"] = values[:, 0], [0, 0.5, 1]
        root["Steps/PointDataOffsets/T"], root["Steps"].attrs["NSteps"] = np.arange(3), 3
    found = open_mesh(tmp_path / "run.vtkhdf", None)
    assert found.time.values.tolist() == [0, 0.5, 1]
    np.testing.assert_array_equal(found["T"], values[:, 0])


def test_an_ensight_case_gives_every_time(tmp_path):
    values, mesh = noise(3, 3, 4).round(3), box(range(5), range(4))
    lines = ["a", "b", "node id off", "element id off", "part", 1, "fluid", "coordinates", 40]
    lines += [f"{x:12.5e}" for x in mesh.points.T.ravel()] + ["hexa8", 12]
    corners = mesh.cell_connectivity.reshape(12, 8)[:, [0, 1, 3, 2, 4, 5, 7, 6]] + 1
    lines += ["".join(f"{x:10d}" for x in cell) for cell in corners]
    (tmp_path / "run.geo").write_text("".join(f"{line}\n" for line in lines))
    for step, frame in enumerate(values):
        numbers = "".join(f"{x:12.5e}\n" for x in frame.ravel())
        (tmp_path / f"T.{step}").write_text(f"T\npart\n1\nhexa8\n{numbers}")
    (tmp_path / "run.case").write_text(
        "FORMAT\ntype: ensight gold\nGEOMETRY\nmodel: run.geo\nVARIABLE\n"
        "scalar per element: 1 T T.*\nTIME\ntime set: 1\nnumber of steps: 3\n"
        "filename start number: 0\nfilename increment: 1\ntime values: 0.1 0.2 0.3\n"
    )
    series = read(tmp_path)
    assert series.times.values.tolist() == [0.1, 0.2, 0.3]
    np.testing.assert_allclose(series.read()[0, 0, :, 0], values, rtol=1e-6)


def periodic_axes(case):
    return {axis.name for axis in read(case).layout.axes if axis.periodic}


@pytest.mark.parametrize("cyclic", ["", "x", "y", "xy"])
@pytest.mark.parametrize("layout", ["whole", "decomposed", "collated"])
def test_an_openfoam_case_gives_the_solvers_values_at_every_time(tmp_path, capfd, layout, cyclic):
    values = np.cos(np.pi / 2 * np.arange(16)) + 0.1 * noise(3, 16, 16)
    write_case(tmp_path, dict(zip([0, 0.5, 1], values, strict=True)), cyclic, layout != "whole")
    if layout == "collated":
        collate(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    series = read(tmp_path)
    assert series.times.values.tolist() == [0, 0.5, 1]
    np.testing.assert_allclose(series.read()[0, 0, :, 0], values, atol=1e-6)
    assert periodic_axes(tmp_path) == set(cyclic)
    assert sorted(tmp_path.rglob("*")) == before
    assert not capfd.readouterr().err


def test_cyclic_patches_that_rotate_make_no_axis_periodic(tmp_path):
    write_case(tmp_path, {0: noise(4, 4)}, "x")
    boundary = tmp_path / "constant" / "polyMesh" / "boundary"
    boundary.write_text(boundary.read_text().replace("cyclic;", "cyclic; transform rotational;"))
    assert not periodic_axes(tmp_path)


def test_a_run_that_went_on_in_parallel_is_read_whole(tmp_path):
    values = noise(5, 4, 4)
    write_case(tmp_path, dict(enumerate(values[:3])))
    write_case(tmp_path, dict(enumerate(values[2:], 2)), decomposed=True)
    np.testing.assert_allclose(read(tmp_path).read()[0, 0, :, 0], values, atol=1e-6)


def test_a_field_that_the_last_time_step_lacks_leaves_a_gap(tmp_path):
    values = noise(4, 4, 4)
    write_case(tmp_path, dict(enumerate(values)))
    write_block(tmp_path, dict(enumerate(values[:3])), name="p")
    (tmp_path / "1" / "phi").write_text("FoamFile { class surfaceScalarField; object phi; }")
    dataset = open_mesh(tmp_path, None)
    assert dataset.p.notnull().all(["x", "y"]).values.tolist() == [True, True, True, False]
    assert list(metadata_of(dataset, "skipped")) == ["phi"]


def test_the_regions_of_a_case_are_read_together(tmp_path):
    values, case = noise(2, 4, 4), tmp_path / "case"
    for index, region in enumerate(["fluid", "solid"]):
        write_block(tmp_path, {1: values[index]}, first=4 * index)
        for folder in ("constant", "1"):
            shutil.move(tmp_path / folder, case / folder / region)
    write(case / "system" / "controlDict", "dictionary", "deltaT 1;")
    np.testing.assert_allclose(open_mesh(case, None)["T"][0], np.hstack(values), atol=1e-6)


def test_a_case_with_no_mesh_says_so(tmp_path):
    write_case(tmp_path, {0: noise(4, 4)})
    shutil.rmtree(tmp_path / "constant")
    with pytest.raises(ec.InputError, match="no mesh"):
        ec.inspect(tmp_path)


def write_channel(case):
    """Flow past a square in a 4 × 2 channel, for icoFoam."""
    xs, ys = (0, 1, 1.5, 4), (0, 0.75, 1.25, 2)
    points = " ".join(f"({x} {y} {z})" for z in (0, 0.1) for y in ys for x in xs)
    blocks = " ".join(
        f"hex ({' '.join(str(4 * j + i + k + z) for z in (0, 16) for k in (0, 1, 5, 4))}) "
        f"({8 * (xs[i + 1] - xs[i]):.0f} {8 * (ys[j + 1] - ys[j]):.0f} 1) simpleGrading (1 1 1)"
        for j in range(3)
        for i in range(3)
        if (i, j) != (1, 1)
    )

    def patch(name, kind, edges):
        faces = " ".join(f"({a} {b} {b + 16} {a + 16})" for a, b in edges)
        return f"{name} {{ type {kind}; faces ({faces}); }}"

    walls = [(i + k, i + k + 1) for i in range(3) for k in (0, 12)] + [
        (5, 6),
        (6, 10),
        (10, 9),
        (9, 5),
    ]
    patches = [
        patch("inlet", "patch", [(4 * j, 4 * j + 4) for j in range(3)]),
        patch("outlet", "patch", [(4 * j + 3, 4 * j + 7) for j in range(3)]),
        patch("walls", "wall", walls),
    ]
    free = "{ type zeroGradient; }"
    files = {
        "system/blockMeshDict": f"vertices ({points}); blocks ({blocks});"
        f"boundary ({' '.join(patches)});"
        "defaultPatch { name sides; type empty; }",
        "system/controlDict": "application icoFoam; startFrom startTime; startTime 0;"
        "stopAt endTime;\nendTime 2;\ndeltaT 0.02;\nwriteControl timeStep;\nwriteInterval 10;",
        "system/fvSchemes": "ddtSchemes { default Euler; } gradSchemes { default Gauss linear; }"
        "divSchemes { default Gauss linear; } laplacianSchemes { default Gauss linear orthogonal; }"
        "interpolationSchemes { default linear; } snGradSchemes { default orthogonal; }",
        "system/fvSolution": 'solvers { "p.*" { solver PCG; preconditioner DIC; tolerance 1e-6; }'
        "U { solver smoothSolver; smoother symGaussSeidel; tolerance 1e-6; } }"
        "PISO { nCorrectors 2; }",
        "constant/transportProperties": "nu 0.02;",
        "0/U": "dimensions [0 1 -1 0 0 0 0]; internalField uniform (1 0 0); boundaryField {"
        f"inlet {{ type fixedValue; value uniform (1 0 0); }} outlet {free}"
        "walls { type noSlip; } sides { type empty; } }",
        "0/p": "dimensions [0 2 -2 0 0 0 0]; internalField uniform 0; boundaryField {"
        f"inlet {free} outlet {{ type fixedValue; value uniform 0; }} walls {free}"
        "sides { type empty; } }",
    }
    for name, body in files.items():
        kind = {"0/U": "volVectorField", "0/p": "volScalarField"}.get(name, "dictionary")
        header = f"version 2.0; format ascii; class {kind}; object {name.split('/')[1]};"
        (case / name).parent.mkdir(exist_ok=True)
        (case / name).write_text(f"FoamFile\n{{ {header} }}\n{body}\n")


needs_openfoam = pytest.mark.skipif(not shutil.which("icoFoam"), reason="needs OpenFOAM")


def run(case, *commands):
    environment = {"WM_PROJECT_DIR": "/usr/share/openfoam", **os.environ}
    for command in commands:
        subprocess.run(command.split(), cwd=case, env=environment, check=True, capture_output=True)


@needs_openfoam
def test_an_openfoam_case_trains_as_it_is(tmp_path):
    write_channel(tmp_path)
    run(tmp_path, "blockMesh", "icoFoam")
    before = sorted(tmp_path.rglob("*"))
    found = ec.inspect(tmp_path)
    assert set(found["fields"]) == {"p", "U_x", "U_y"}
    assert (found["grid"], found["masked_cells"], found["pairs"]) == ({"y": 16, "x": 32}, 16, 10)
    series = read(tmp_path, DataOptions(fields=("U_x",)))
    # What comes in at speed 1 passes the obstacle too.
    assert np.nansum(series.read()[0, 0, -1, 0, :, 25]) / 16 == pytest.approx(1, rel=0.05)
    drawn = quick(tmp_path).sample(tmp_path, members=2, rollout=2)
    assert drawn.time.values == pytest.approx([2.2, 2.4])
    assert drawn.U_x[0, 0, 0].isnull().sum() == 16
    assert sorted(tmp_path.rglob("*")) == before


@slow
@needs_openfoam
@pytest.mark.parametrize("form", ["ascii", "binary"])
def test_all_that_openfoam_writes_reads_back_the_same(tmp_path, form):
    """A channel that is cyclic along x, split so that its two ends are on different processors."""
    case = tmp_path / "case"
    case.mkdir()
    write_channel(case)
    for name in ("system/blockMeshDict", "0/U", "0/p"):
        text = (case / name).read_text()
        for patch, other in (("inlet", "outlet"), ("outlet", "inlet")):
            cyclic = f"{patch} {{ type cyclic; neighbourPatch {other};"
            text = re.sub(rf"{patch} {{ type \w+;", cyclic, text)
        (case / name).write_text(text)
    solution, control = case / "system" / "fvSolution", case / "system" / "controlDict"
    solution.write_text(solution.read_text().replace("PISO {", "PISO { pRefCell 0; pRefValue 0;"))
    control.write_text(f"{control.read_text()}writeFormat {form};\n")
    (case / "system" / "decomposeParDict").write_text(
        "FoamFile { version 2.0; format ascii; class dictionary; object decomposeParDict; }\n"
        "numberOfSubdomains 4; method simple; simpleCoeffs { n (2 2 1); delta 0.001; }\n"
    )
    run(case, "blockMesh", "icoFoam", "foamToVTK", "foamToEnsight")
    whole = open_mesh(case, None)
    assert periodic_axes(case) == {"x"}
    if form == "ascii":
        own = np.float64((case / "2" / "p").read_text().split("(")[1].split(")")[0].split())
        np.testing.assert_allclose(np.sort(whole.p[-1], None)[:496], np.sort(own), rtol=1e-6)
    copies = [case / "VTK" / "case.vtm.series", case / "EnSight" / "case.case"]
    for handler in ("collated", "uncollated"):
        copies.append(shutil.copytree(case, tmp_path / handler))
        run(copies[-1], f"decomposePar -fileHandler {handler} -time 0:")
        for folder in (*copies[-1].glob("[0-9]*"), copies[-1] / "constant" / "polyMesh"):
            shutil.rmtree(folder)
        assert periodic_axes(copies[-1]) == {"x"}
    for copy in copies:
        found = open_mesh(copy, None)
        for name in ("time", "p", "U_x", "U_y"):
            np.testing.assert_allclose(found[name], whole[name], atol=1e-5)
