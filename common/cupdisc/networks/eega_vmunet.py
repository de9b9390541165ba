"""EEGA-VMUNet (doi:10.1186/s12886-026-05371-x) and the rows of its ablation."""

from __future__ import annotations

import torch
from torch import nn

from cupdisc.errors import InputError
from cupdisc.networks.eega import EdgeAttention, Laplacian, build_conv_bn_relu
from cupdisc.networks.vmunet import Expand, Merge, VSSBlock

VARIANTS = {
    "vmunet": (),
    "ega": ("cbam",),
    "eega_no_gam": ("dam",),
    "eega_no_dam": ("gam",),
    "eega": ("gam", "dam"),
    "eega_msloss": ("gam", "dam"),
}
"""The attention units of each ablation row. Only the last row trains with the multi-scale loss."""

MAX_DROP_PATH = 0.2


def _build_side_head(width: int) -> nn.Sequential:
    return nn.Sequential(build_conv_bn_relu(width, width // 4), nn.Conv2d(width // 4, 2, 1))


class _DecoderLevel(nn.Module):
    """Upsample the coarser level, scan it, and add the skip with its edge attention."""

    def __init__(self, width: int, drop_paths: list[float], units: tuple[str, ...], add_skip: bool) -> None:
        super().__init__()
        self.add_skip = add_skip
        self.blocks = nn.Sequential(Expand(2 * width, 2), *(VSSBlock(width, rate) for rate in drop_paths))
        self.side_head = _build_side_head(width) if units else None
        self.attention = EdgeAttention(width, units) if units else None

    def forward(
        self, coarser: torch.Tensor, skip: torch.Tensor, edges: torch.Tensor
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """Return the fused B×H×W×C map, and the side logits if there is a side head."""
        decoded = self.blocks(coarser)
        fused = decoded + skip if self.add_skip else decoded
        side_outputs: list[torch.Tensor] = []
        if self.side_head is not None and self.attention is not None:
            side_outputs.append(self.side_head(decoded.permute(0, 3, 1, 2)))
            fused = fused + self.attention(skip.permute(0, 3, 1, 2), side_outputs[0], edges).permute(0, 2, 3, 1)
        return fused, side_outputs


class EEGAVMUNet(nn.Module):
    """VM-UNet with edge-guided attention on its skips.

    Takes B×3×H×W RGB in [0, 1], with sides that are multiples of 32 and at least 64. In eval mode it returns B×2×H×W
    logits. In train mode it returns a list for `MultiScaleLoss`: those logits and, for "eega_msloss", the side
    logits at 1/4, 1/8, 1/16 and 1/32 of the size.

    Args:
        width: channels of the first stage, a multiple of 16. The paper has 96.
        variant: a key of `VARIANTS`.
    """

    def __init__(self, width: int = 96, variant: str = "eega_msloss") -> None:
        super().__init__()
        if variant not in VARIANTS:
            raise InputError(f"Unknown EEGA-VMUNet variant {variant!r}: choose from {', '.join(VARIANTS)}.")
        if width < 16 or width % 16:
            raise InputError(f"The width of EEGA-VMUNet must be a multiple of 16, not {width}.")
        units = VARIANTS[variant]
        self.multiscale = variant == "eega_msloss"
        encoder_drop_paths = [MAX_DROP_PATH * block / 7 for block in range(8)]
        decoder_drop_paths = [MAX_DROP_PATH * (6 - block) / 6 for block in range(7)]
        self.laplacian = Laplacian()
        self.embed = nn.Conv2d(3, width, 4, stride=4)
        self.embed_norm = nn.LayerNorm(width)
        self.encoder = nn.ModuleList(
            nn.Sequential(
                *(VSSBlock(width << i, rate) for rate in encoder_drop_paths[2 * i : 2 * i + 2]), Merge(width << i)
            )
            for i in range(3)
        )
        self.bottom = nn.Sequential(
            *(VSSBlock(8 * width, rate) for rate in encoder_drop_paths[6:] + decoder_drop_paths[:2])
        )
        # Only the multi-scale loss reaches this head. Otherwise it is frozen, or DistributedDataParallel would hang.
        self.bottom_head = _build_side_head(8 * width).requires_grad_(self.multiscale) if units else None
        self.decoder = nn.ModuleList(
            [
                _DecoderLevel(4 * width, decoder_drop_paths[2:4], units, add_skip=True),
                _DecoderLevel(2 * width, decoder_drop_paths[4:6], units, add_skip=True),
                _DecoderLevel(width, decoder_drop_paths[6:], units, add_skip=bool(units)),
            ]
        )
        self.final_expand = Expand(width, 4)
        self.head = nn.Conv2d(width // 4, 2, 1)
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.trunc_normal_(module.weight, std=0.02)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)

    def no_weight_decay(self) -> set[str]:
        """Return the names of the parameters that the optimiser must not decay."""
        return {name for name, _ in self.named_parameters() if name.endswith((".A_log", ".D"))}

    def forward(self, image: torch.Tensor) -> torch.Tensor | list[torch.Tensor]:
        if not torch.jit.is_scripting():
            _check_size(image)
        grey = 0.2989 * image[:, :1] + 0.587 * image[:, 1:2] + 0.114 * image[:, 2:]
        edges = self.laplacian(self.laplacian.blur(grey, 2))
        x = self.embed_norm(self.embed(image).permute(0, 2, 3, 1))
        skips = []
        for stage in self.encoder:
            skips.append(x)
            x = stage(x)
        bottom = self.bottom(x)
        x = x + bottom
        side_outputs: list[torch.Tensor] = []
        for index, level in enumerate(self.decoder):
            x, side = level(x, skips[2 - index], edges)
            side_outputs = side + side_outputs
        logits = self.head(self.final_expand(x).permute(0, 3, 1, 2))
        if not self.training:
            return logits
        if self.bottom_head is not None and self.multiscale:
            return [logits] + side_outputs + [self.bottom_head(bottom.permute(0, 3, 1, 2))]  # noqa: RUF005
        return [logits]


def _check_size(image: torch.Tensor) -> None:
    if not torch.jit.is_tracing() and any(side < 64 or side % 32 for side in image.shape[2:]):
        raise InputError(f"EEGA-VMUNet needs sides of 64 or more, multiples of 32, not {tuple(image.shape[2:])}.")
