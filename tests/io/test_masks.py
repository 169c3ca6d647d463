from dataclasses import replace

import nibabel
import nrrd
import numpy as np
import PIL.Image
import pytest
from scipy import ndimage

from shapeprior import score
from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.io.labels import read_labels, read_outline
from shapeprior.io.masks.outline import agreed
from shapeprior.io.writing import write_image, write_labels

Y, X = np.indices((40, 48))
DISC = np.hypot(X - 20, Y - 18) < 12
TWO = (DISC * (1 + (X > 22))).astype(np.uint8)
BLACK, RED, GREEN, WHITE = (0, 0, 0), (255, 0, 0), (0, 255, 0), (255, 255, 255)


def picture(path, pixels, palette=None):
    image = PIL.Image.fromarray(np.asarray(pixels, np.uint8))
    if palette:
        image.putpalette(np.ravel(palette).tolist())
    image.save(path)
    return path


def together(*paths):
    return [outline.labels for outline in agreed([read_outline(path) for path in paths])]


@pytest.fixture
def blob(oblique):
    voxels = np.zeros(oblique.shape, np.uint8)
    voxels[3:8, 2:6, 2:5], voxels[3:5, 6:8, 3] = 1, 2
    return LabelMap(oblique, voxels)


def test_0_and_255_is_one_object_that_stays_255(tmp_path):
    alpha = np.dstack([np.zeros((40, 48, 3)), DISC * 255])
    for pixels in (DISC * 255, np.array([BLACK, WHITE])[DISC * 1], alpha):
        write_labels(tmp_path / "out.png", read_labels(picture(tmp_path / "a.png", pixels)))
        with PIL.Image.open(tmp_path / "out.png") as written:
            assert np.array_equal(written, DISC * 255)


def test_cases_saved_as_1_and_as_255_agree(tmp_path):
    paths = [picture(tmp_path / f"{n}.png", DISC * value) for n, value in enumerate((1, 255, 255))]
    PIL.Image.fromarray(DISC).save(tmp_path / "bits.png")
    assert [labels.values for labels in together(*paths, tmp_path / "bits.png")] == [(255,)] * 4


def test_palette_indices_are_the_labels_while_cases_agree_on_them(tmp_path):
    first = picture(tmp_path / "a.png", TWO, [BLACK, RED, GREEN])
    second = picture(tmp_path / "b.png", TWO // 2 * 2, [BLACK, RED, GREEN])
    plain = picture(tmp_path / "c.png", TWO)
    assert [labels.values for labels in together(first, second, plain)] == [(1, 2), (2,), (1, 2)]


def test_colours_are_the_labels_however_each_case_stores_them(tmp_path):
    opaque = np.array([(*BLACK, 255), (*RED, 255), (*GREEN, 255)])[TWO]
    paths = [
        picture(tmp_path / "a.png", TWO, [BLACK, RED, GREEN]),
        picture(tmp_path / "b.png", 2 - TWO, [GREEN, RED, BLACK]),
        picture(tmp_path / "c.png", opaque),
        picture(tmp_path / "d.png", np.array([(9, 9, 9, 0), (*RED, 255), (*GREEN, 255)])[TWO]),
        picture(tmp_path / "e.png", np.array([WHITE, RED, GREEN])[TWO]),
    ]
    for labels in together(*paths) + together(*paths[:2]):
        assert sorted(labels.names.values()) == ["#00ff00", "#ff0000"]
        write_labels(tmp_path / "out.png", labels)
        with PIL.Image.open(tmp_path / "out.png") as written:
            assert np.array_equal(written, opaque[..., :3])


def test_floats_near_whole_numbers_are_labels(tmp_path, blob):
    write_image(tmp_path / "a.nii", Image(blob.grid, np.array([np.nan, 0.9882, 2.0235])[blob.voxels]))
    assert np.array_equal(read_labels(tmp_path / "a.nii").voxels, blob.voxels)


@pytest.mark.parametrize("kind", ["blurred.png", "ringing.jpg", "red.png", "palette.png", "fractions.nii"])
def test_soft_edges_are_never_many_objects(tmp_path, kind):
    soft, path = ndimage.gaussian_filter(DISC * 1.0, 1), tmp_path / kind
    if kind == "fractions.nii":
        nibabel.save(nibabel.Nifti1Image(soft.T, np.eye(4)), path)
    else:
        pixels = {"ringing.jpg": DISC * 255, "red.png": soft[..., None] * RED}.get(kind, soft * 255)
        picture(path, pixels, [(level,) * 3 for level in range(256)] if kind == "palette.png" else None)
    with pytest.raises(InputError, match=rf"{kind}.*smoothed.*--threshold (12\d|0.5)"):
        read_labels(path)
    labels = read_labels(path, threshold=0.5 if kind == "fractions.nii" else 128)
    assert len(labels.values) == 1
    assert np.count_nonzero((labels.voxels.T > 0) != DISC) <= 8


def test_many_true_labels_and_thin_layers_are_not_soft_edges(tmp_path):
    for pixels, count in ((X // 4 + Y // 4 * 12, 119), (np.where(Y < 8, Y, 0), 7), (X // 10 * 51, 4)):
        assert len(read_labels(picture(tmp_path / "a.png", pixels)).values) == count


def test_unusable_values_are_refused(tmp_path):
    grid, blocks = Grid.regular((200, 200)), np.kron(np.arange(1600).reshape(40, 40), np.ones((5, 5), "i2"))
    for voxels, message in ((blocks, "limit is 1,000 labels"), (-(blocks % 2), "run from -1")):
        write_image(tmp_path / "a.nii", Image(grid, voxels))
        with pytest.raises(InputError, match=message):
            read_labels(tmp_path / "a.nii")


def test_labels_on_any_grid_of_the_same_space_land_on_the_scans(tmp_path, blob):
    grid, voxels = blob.grid, blob.voxels
    flips, box = (
        (slice(None, None, -1), slice(None), slice(None, None, -1)),
        (slice(2, 9), slice(1, 9), slice(2, 5)),
    )
    halves = np.array([[0.5, 0, 0, -0.25], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    for stored in (
        LabelMap(replace(grid, affine=grid.affine.round(2)), voxels),
        LabelMap(grid.transposed((1, 2, 0)).cropped(flips), voxels.transpose(1, 2, 0)[flips]),
        LabelMap(grid.cropped(box), voxels[box]),
        LabelMap(Grid((24, 10, 8), grid.affine @ halves), voxels.repeat(2, 0)),
        LabelMap(Grid.regular(grid.shape), voxels),
    ):
        write_labels(tmp_path / "a.nii", stored)
        assert np.array_equal(read_labels(tmp_path / "a.nii", grid).voxels, voxels)


@pytest.mark.parametrize(("origin", "size"), [(100, 12), (3, 12), (100, 10)])
def test_a_lost_origin_is_refused_with_both_extents(tmp_path, blob, origin, size):
    write_labels(tmp_path / "a.nii", LabelMap(Grid.regular((size, 10, 8), 1), blob.voxels[:size]))
    with pytest.raises(InputError, match=rf"a.nii: the labels cover x 0.0 to .* scan covers x {origin}.0 to"):
        read_labels(tmp_path / "a.nii", Grid.regular((12, 10, 8), 1, origin))


def test_one_file_per_structure_gives_named_labels_and_reports_overlaps(tmp_path):
    for case, masks in {
        "a": {"Liver": DISC, "cyst": TWO == 2, "aorta": X < 2},
        "b": {"b_liver": DISC},
    }.items():
        (tmp_path / case).mkdir()
        for name, mask in masks.items():
            picture(tmp_path / case / f"{name}.png", mask * 255)
    first, second = agreed([read_outline(tmp_path / case) for case in "ab"])
    assert first.labels.names == {1: "aorta", 2: "cyst", 3: "Liver"}
    assert np.array_equal(first.labels.voxels.T, np.array([0, 3, 2])[TWO] + (X < 2))
    assert first.notes[0].startswith(f"cyst and Liver overlap in {(TWO == 2).sum()} voxels")
    assert second.labels.values == (3,)
    write_labels(tmp_path / "predicted.png", first.labels)
    rows = score(read_labels(tmp_path / "predicted.png"), tmp_path / "b").rows
    assert [(row["name"], row["true_volume"]) for row in rows if row["dice"]] == [("Liver", DISC.sum())]


def test_slicer_layers_are_segments_by_name(tmp_path, blob):
    def saved(name, layers, segments):
        header = {"space": "LPS", "space origin": blob.grid.origin, "kinds": ["list"] + ["domain"] * 3}
        header["space directions"] = np.vstack([[np.nan] * 3, blob.grid.axes.T])
        for index, facts in enumerate(segments):
            header |= {
                f"Segment{index}_{key}": fact
                for key, fact in zip(("Name", "Layer", "LabelValue"), facts, strict=True)
            }
        nrrd.write(str(tmp_path / name), np.array(layers, np.uint8), header)
        return read_outline(tmp_path / name, blob.grid)

    body, tip = blob.voxels > 0, blob.voxels == 2
    layered = saved("a.seg.nrrd", [body, tip], [("body", 0, 1), ("tip", 1, 1)])
    swapped = saved("b.seg.nrrd", [body * 2 - tip], [("tip", 0, 1), ("body", 0, 2)])
    assert layered.notes[0].startswith("tip and body overlap in 4 voxels")
    for outline in agreed([layered, swapped]):
        assert outline.labels.names == {1: "body", 2: "tip"}
        assert np.array_equal(outline.labels.voxels, blob.voxels)
