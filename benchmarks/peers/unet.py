"""A U-Net (MONAI's DynUNet), trained from scratch on the processor with augmentation like nnU-Net's.

Volumes with thick slices go slice by slice, as in nnU-Net's 2D configuration.
"""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from labelled_set import Scan, command_line, read_training, segment_test_scans
from monai.losses import DiceCELoss
from monai.networks.nets import DynUNet
from torch.nn import functional

# Where it would only be emulated, bfloat16 would slow the peer.
BFLOAT16 = torch.cpu._is_avx512_bf16_supported()


@dataclass(frozen=True)
class Plan:
    """The working voxel size, and the settings that depend on whether the network is 2D or 3D."""

    voxel: float
    patch: tuple[int, ...]
    batch: int
    widths: tuple[int, ...]
    interpolation: str
    layout: torch.memory_format

    @classmethod
    def for_scans(cls, scans: list[Scan]) -> "Plan":
        spacing = np.median([scan.spacing for scan in scans], axis=0)
        longest_side = np.median([max(scan.voxels.shape) for scan in scans])
        voxel = spacing[-1] * max(round(longest_side / 256), 1)
        if len(spacing) == 2 or spacing.max() / spacing.min() > 3:
            return cls(voxel, (192, 192), 4, (16, 32, 64, 128, 128, 128), "bilinear", torch.channels_last)
        return cls(voxel, (40, 56, 40), 2, (16, 32, 64, 128), "trilinear", torch.channels_last_3d)

    @property
    def ndim(self) -> int:
        return len(self.patch)

    def stack(self, array: np.ndarray, scan: Scan, interpolation: str | None = None) -> torch.Tensor:
        """(slices or 1, 1, *size), at the working voxel size."""
        shape = array.shape[-self.ndim :]
        size = np.rint(shape * scan.spacing[-self.ndim :] / self.voxel).astype(int).tolist()
        samples = torch.from_numpy(array).float().view(-1, 1, *shape)
        return functional.interpolate(samples, size, mode=interpolation or self.interpolation)


def random_patch(plan: Plan, image: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Turned, stretched, moved and warped, with another contrast and noise."""
    ndim = plan.ndim
    sides, patch = (torch.tensor(shape[::-1]) for shape in (image.shape[2:], plan.patch))
    skew = 0.1 * torch.randn(ndim, ndim)
    linear = torch.linalg.matrix_exp(skew - skew.T) * torch.normal(1, 0.06, (ndim, 1))
    slack = torch.relu(1 - patch / sides)
    offset = torch.empty(ndim).uniform_(-1, 1) * slack + torch.normal(0, 0.06, (ndim,))
    affine = torch.column_stack([linear * patch / sides.unsqueeze(1), offset])
    places = functional.affine_grid(affine.unsqueeze(0), [1, 1, *plan.patch], align_corners=False)
    knots = torch.normal(0, 0.03, (1, ndim) + (5,) * ndim)
    places += functional.interpolate(knots, plan.patch, mode=plan.interpolation).movedim(1, -1)

    sample = partial(functional.grid_sample, grid=places, align_corners=False)
    gain, level = 0.12 * torch.randn(2)
    seen = sample(image) * (1 + gain) + level
    return seen + 0.15 * torch.rand(()) * torch.randn_like(seen), sample(labels, mode="nearest")


def train(plan: Plan, cases: list[tuple[Scan, np.ndarray]], steps: int) -> DynUNet:
    images = [one for scan, _ in cases for one in plan.stack(scan.voxels, scan).split(1)]
    masks = [one for scan, labels in cases for one in plan.stack(labels, scan, "nearest-exact").split(1)]
    halvings = [2] * (len(plan.widths) - 1)
    network = DynUNet(
        spatial_dims=plan.ndim,
        in_channels=1,
        out_channels=1 + max(int(labels.max()) for _, labels in cases),
        kernel_size=[3] * len(plan.widths),
        strides=[1, *halvings],
        upsample_kernel_size=halvings,
        filters=plan.widths,
    ).to(memory_format=plan.layout)
    criterion = DiceCELoss(include_background=False, to_onehot_y=True, softmax=True, batch=True)
    adam = torch.optim.AdamW(network.parameters(), weight_decay=0.001)
    rate = torch.optim.lr_scheduler.OneCycleLR(adam, max_lr=0.003, total_steps=steps, pct_start=0.1)
    for chosen in torch.randint(len(images), (steps, plan.batch)).tolist():
        seen, truth = zip(*(random_patch(plan, images[index], masks[index]) for index in chosen), strict=True)
        with torch.autocast("cpu", torch.bfloat16, BFLOAT16):
            scores = network(torch.cat(seen).contiguous(memory_format=plan.layout))
        criterion(scores.float(), torch.cat(truth)).backward()
        adam.step()
        adam.zero_grad()
        rate.step()
    return network.eval()


@torch.inference_mode()
def segment(plan: Plan, network: DynUNet, scan: Scan) -> np.ndarray:
    stack = plan.stack(scan.voxels, scan)
    size, multiple = np.array(stack.shape[2:]), 2 ** (len(plan.widths) - 1)
    padded = np.maximum(-(-size // multiple) * multiple, plan.patch)
    inside = (..., *map(slice, (padded - size) // 2, (padded + size) // 2))
    canvas = torch.zeros(len(stack), 1, *padded)
    canvas[inside] = stack
    scores = network(canvas)[inside]
    scores = functional.interpolate(scores, scan.voxels.shape[-plan.ndim :], mode=plan.interpolation)
    return scores.argmax(dim=1).view(scan.voxels.shape).numpy()


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    torch.manual_seed(asked.seed)
    start = time.perf_counter()
    cases = read_training(asked.set, asked.cases)
    plan = Plan.for_scans([scan for scan, _ in cases])
    network = train(plan, cases, asked.steps)
    segment_test_scans(partial(segment, plan, network), asked, time.perf_counter() - start)


if __name__ == "__main__":
    main()
