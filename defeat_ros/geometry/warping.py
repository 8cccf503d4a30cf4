"""Differentiable geometry on batches. Intrinsics are (B, 4): fx, fy, cx, cy."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def pixel_grid(height: int, width: int, like: Tensor) -> Tensor:
    """(H, W, 2) coordinates of every pixel."""
    xs, ys = (torch.arange(side, device=like.device, dtype=torch.float32) for side in (width, height))
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1)


def constant(values: Sequence[float], like: Tensor) -> Tensor:
    """A short vector, filled in on the device. A copy from the host waits for the GPU, and cannot be captured."""
    return torch.stack([like.new_full((), value) for value in values])


def shrink_intrinsics(intrinsics: Tensor, factor: int) -> Tensor:
    return torch.cat([intrinsics[:, :2] / factor, (intrinsics[:, 2:] + 0.5) / factor - 0.5], 1)


def rays(intrinsics: Tensor, height: int, width: int) -> Tensor:
    """(B, H, W, 2): each pixel on the plane z = 1."""
    return (pixel_grid(height, width, intrinsics) - intrinsics[:, None, None, 2:]) / intrinsics[:, None, None, :2]


def from_step(step: Tensor) -> Tensor:
    """(B, 6) translations and rotation vectors as (B, 4, 4) motions, by Rodrigues' formula."""
    x, y, z = step[:, 3:].unbind(1)
    zero = torch.zeros_like(x)
    cross = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], 1).view(-1, 3, 3)
    angle = (x * x + y * y + z * z + 1e-12).sqrt()[:, None, None]
    half = (angle / 2).sin() / angle
    rotation = torch.eye(3, device=step.device) + angle.sin() / angle * cross + 2 * half * half * cross @ cross
    last_row = torch.eye(4, device=step.device)[3:].expand(len(step), 1, 4)
    return torch.cat([torch.cat([rotation, step[:, :3, None]], 2), last_row], 1)


def invert(motion: Tensor) -> Tensor:
    rotation = motion[:, :3, :3].transpose(1, 2)
    return torch.cat([torch.cat([rotation, -rotation @ motion[:, :3, 3:]], 2), motion[:, 3:]], 1)


def move_rays(source: Tensor, inverse_depth: Tensor, other_from_this: Tensor) -> Tensor:
    """(B, N, 3): points on (B, N, 2) rays, in the other camera's frame, times their (B, N, 1) inverse depths."""
    # Only the rotation's departure from the identity goes through the product, which TF32 rounds to three digits.
    points = F.pad(source, (0, 1), value=1)
    departure = other_from_this[:, :3, :3] - torch.eye(3, device=source.device)
    turned = torch.baddbmm(points, points, departure.transpose(1, 2))
    return turned + inverse_depth * other_from_this[:, None, :3, 3]


def correspondences(inverse_depth: Tensor, other_from_this: Tensor, intrinsics: Tensor) -> Tensor:
    """(B, H, W, 2): where each pixel of a (B, 1, H, W) inverse depth map appears to the other camera."""
    batch, _, height, width = inverse_depth.shape
    source = rays(intrinsics, height, width).flatten(1, 2)
    points = move_rays(source, inverse_depth.reshape(batch, -1, 1), other_from_this)
    pixels = points[..., :2] / points[..., 2:].clamp(min=1e-3) * intrinsics[:, None, :2] + intrinsics[:, None, 2:]
    return pixels.view(batch, height, width, 2)


def sample(image: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Bilinear values (B, C, h, w) of an image at (B, h, w, 2) pixels, and (B, 1, h, w): which of them are inside."""
    grid = (2 * pixels + 1) / constant(image.shape[:1:-1], pixels) - 1
    inside = (grid[..., 0].abs() <= 1) & (grid[..., 1].abs() <= 1)
    return F.grid_sample(image, grid, padding_mode="border", align_corners=False), inside[:, None]
