"""What both sizes of DeFeat-Net have in common: DispNet, FeatNet and PoseNet behind one interface."""

from __future__ import annotations

from torch import Tensor, nn


class DeFeatNet(nn.Module):
    """Images are (B, 3, H, W) rectified RGB in 0..1; intrinsics are (B, 4); `other_is_later` is (B,) bool.

    PoseNet comes in two halves: `compare` may run in half precision, `motion` is geometry and may not.
    """

    architecture: str
    side_multiple: int

    def encode(self, image: Tensor) -> list[Tensor]:
        """The work that the three networks share."""
        raise NotImplementedError

    def inverse_depths(self, encoding: list[Tensor], intrinsics: Tensor) -> list[Tensor]:
        """DispNet: (B, 1, h, w) maps, the first at the image's size."""
        raise NotImplementedError

    def features(self, encoding: list[Tensor]) -> Tensor:
        """FeatNet: (B, n, h, w), not yet of unit length."""
        raise NotImplementedError

    def motion_code(self, encoding: list[Tensor]) -> Tensor:
        """What PoseNet keeps of one frame."""
        raise NotImplementedError

    def compare(self, code: Tensor, other: Tensor, other_is_later: Tensor) -> tuple[Tensor, ...]:
        raise NotImplementedError

    def motion(
        self, comparison: tuple[Tensor, ...], inverse_depth: Tensor, intrinsics: Tensor, other_is_later: Tensor
    ) -> tuple[Tensor, Tensor]:
        """(B, 4, 4) other_from_this in the unit of this frame's depth, and (B,) confidence in 0..1."""
        raise NotImplementedError
