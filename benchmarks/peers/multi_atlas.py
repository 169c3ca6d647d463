"""Multi-atlas segmentation: ANTs' SyN carries each training case to the scan, and they vote by local fit."""

import tempfile
from functools import partial

import ants
import numpy as np
from labelled_set import Scan, command_line, read_training, segment_test_scans
from scipy.ndimage import uniform_filter

REGISTRATION = {
    "type_of_transform": "SyN",
    "aff_metric": "GC",
    "aff_iterations": (100, 50),
    "aff_shrink_factors": (2, 1),
    "aff_smoothing_sigmas": (1, 0),
    "syn_metric": "CC",
    "syn_sampling": 2,
    "reg_iterations": (30, 20, 5),
}


def centred(array: np.ndarray, scan: Scan) -> ants.ANTsImage:
    """Different scans' origins have nothing to do with each other, so all are put around zero."""
    corner = -0.5 * scan.spacing * array.shape
    return ants.from_numpy(array.astype(np.float32), corner.tolist(), scan.spacing.tolist())


def votes_of(atlas: Scan, labels: np.ndarray, classes: int, fixed: ants.ANTsImage) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        found = ants.registration(
            fixed, centred(atlas.voxels + 4, atlas), outprefix=f"{folder}/", **REGISTRATION
        )
        carry = partial(ants.apply_transforms, fixed, transformlist=found["fwdtransforms"])
        shares = [
            carry(centred(labels == n, atlas), defaultvalue=float(not n)).numpy() for n in range(classes)
        ]
    local_error = uniform_filter(np.square(found["warpedmovout"].numpy() - fixed.numpy()), size=5)
    return np.array(shares) * (local_error + 0.01) ** -2


def segment(atlases: list[tuple[Scan, np.ndarray]], scan: Scan) -> np.ndarray:
    classes = 1 + max(int(labels.max()) for _, labels in atlases)
    fixed = centred(scan.voxels + 4, scan)  # ANTs starts from centres of mass, which need positive values.
    return np.argmax(sum(votes_of(atlas, labels, classes, fixed) for atlas, labels in atlases), axis=0)


if __name__ == "__main__":
    asked = command_line(__doc__).parse_args()
    segment_test_scans(partial(segment, read_training(asked.set, asked.cases)), asked, train_s=0.0)
