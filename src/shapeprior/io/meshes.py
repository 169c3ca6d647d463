"""Mesh files, in LPS millimetres as 3D Slicer expects them."""

from pathlib import Path

from shapeprior.geometry.mesh import Mesh
from shapeprior.io.atomic import atomic_path

MESH_FORMATS = ("ply", "stl")


def write_mesh(path: Path, mesh: Mesh) -> None:
    """Write triangles as PLY, which keeps the vertices' order, or as STL."""
    from trimesh import Trimesh

    with atomic_path(path) as temporary:
        Trimesh(mesh.vertices, mesh.cells, process=False).export(temporary, path.suffix[1:])
