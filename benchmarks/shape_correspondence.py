"""Corresponding points: bones under known warps beside pycpd, and the quality of real meshes.

SHAPEPRIOR_DATA=... python benchmarks/shape_correspondence.py
"""

import time

import numpy as np
from harness import SETS, data_folder, machine, print_markdown
from pycpd import AffineRegistration, DeformableRegistration

from shapeprior.api.shapes.correspondence import correspond, read_masks
from shapeprior.geometry.boundary import boundary_mesh
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.mesh_distance import MeshSearch
from shapeprior.phantoms.bones import Bone
from shapeprior.shapes.correspondence.settling import folded_cells
from shapeprior.shapes.sparse_coding import farthest_points

POINTS = 482


def by_pycpd(masks):
    """Even points of the first bone, registered to as many of each other one, in units of the radius."""
    clouds = [boundary_mesh(mask.voxels > 0, mask.grid).vertices[::5] for mask in masks]
    clouds = [cloud[farthest_points(cloud, POINTS)] for cloud in clouds]
    start, radius, found = time.process_time(), np.sqrt(clouds[0].var(axis=0).sum()), [clouds[0]]
    for cloud in clouds[1:]:
        moved, _ = AffineRegistration(X=cloud / radius, Y=clouds[0] / radius).register()
        found.append(radius * DeformableRegistration(X=cloud / radius, Y=moved, tolerance=1e-6).register()[0])
    return np.array(found), time.process_time() - start


def bones():
    rows, grid = [], Grid.regular((120,) * 3, 0.5, -29.75)
    for seed in range(3):
        rng = np.random.default_rng(100 + seed)
        truth = [Bone.random(rng) for _ in range(10)]
        masks = [bone.mask(grid) for bone in truth]
        if not seed:
            correspond(masks[:1], POINTS)  # Loads the libraries and compiled loops.
        start = time.process_time()
        ours = correspond(masks, POINTS).points
        row = {"seed": seed}
        for name, (points, seconds) in {
            "ours": (ours, time.process_time() - start),
            "pycpd": by_pycpd(masks),
        }.items():
            places = np.array([bone.to_standard(own) for bone, own in zip(truth, points, strict=True)])
            row[f"{name}: mm from the first bone's"] = (
                f"{np.linalg.norm(places[1:] - places[0], axis=2).mean():.2f}"
            )
            row[f"{name}: CPU s"] = f"{seconds:.1f}"
        rows.append(row)
    print("Target: within 0.6 mm, closer than pycpd and twice as fast. Only our time includes meshing.\n")
    print_markdown(rows)


def real_masks():
    rows = []
    for name in SETS:
        cases, _, _ = read_masks(data_folder(name) / "test", None, None, None)
        start = time.process_time()
        result = correspond(cases)
        seconds, gaps, spreads, folds = time.process_time() - start, [], [], 0
        for case in cases:
            mesh, grid = result.mesh(case.name), case.labels.grid
            spreads.append(mesh.edge_lengths.std() / mesh.edge_lengths.mean())
            folds += folded_cells(mesh, mesh.vertices).sum()
            for value in case.labels.values:
                surface = boundary_mesh(case.labels.voxels == value, Grid.regular(grid.shape))
                own = grid.to_index(mesh.vertices[result.model.labels == value])
                gaps.extend(MeshSearch(surface).nearest(surface.vertices, own).distances)
        rows.append(
            {
                "set": f"{name}, {len(cases)} masks",
                "voxels from the surface: mean": f"{np.mean(gaps):.2f}",
                "most": f"{max(gaps):.2f}",
                "points beyond one": f"{np.count_nonzero(np.array(gaps) > 1)} of {len(gaps)}",
                "edge lengths' SD / mean": f"{np.mean(spreads):.2f}",
                "folded cells": folds,
                "marked check": sum(case["status"] == "check" for case in result.cases),
                "CPU s a mask": f"{seconds / len(cases):.2f}",
            }
        )
    print_markdown(rows)


if __name__ == "__main__":
    print(machine(), end="\n\n")
    bones()
    real_masks()
