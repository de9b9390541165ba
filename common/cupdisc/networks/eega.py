"""Edge-guided attention: MEGANet's EGA and its enhanced form EEGA. Maps are B×C×H×W."""

from __future__ import annotations

from importlib import import_module

import torch
from torch import nn
from torch.nn import functional as F

from cupdisc.scan.operator import choose_backend


def build_conv_bn_relu(in_channels: int, out_channels: int) -> nn.Sequential:
    """Return a 3×3 convolution with bias, batch normalisation and ReLU."""
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, 3, padding=1), nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)
    )


def _build_bottleneck(width: int, hidden_width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, hidden_width), nn.ReLU(inplace=True), nn.Linear(hidden_width, width))


class Laplacian(nn.Module):
    """The finest band of the Laplacian pyramid of a one-channel map with even sides."""

    def __init__(self) -> None:
        super().__init__()
        taps = torch.tensor([1.0, 4, 6, 4, 1]) / 16
        self.kernel = nn.Buffer(taps.outer(taps)[None, None], persistent=False)

    def blur(self, x: torch.Tensor, stride: int) -> torch.Tensor:
        """Apply the 5×5 Gaussian to B×1×H×W `x` in float32, since the band is a small difference of large values."""
        x = F.pad(x.float(), [2, 2, 2, 2], mode="reflect")
        if torch.jit.is_scripting():
            return F.conv2d(x, self.kernel, stride=stride)
        else:
            with torch.autocast(x.device.type, enabled=False):
                return F.conv2d(x, self.kernel.float(), stride=stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        on_even_pixels = F.pixel_shuffle(F.pad(self.blur(x, 2), [0, 0, 0, 0, 0, 3]), 2)
        return x - 4 * self.blur(on_even_pixels, 1)


class CBAM(nn.Module):
    """Channel attention from pooled features, then spatial attention from pooled channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.channel = _build_bottleneck(width, width // 16)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x * (self.channel(x.mean((2, 3))) + self.channel(x.amax((2, 3)))).sigmoid()[:, :, None, None]
        return x * self.spatial(torch.stack([x.amax(1), x.mean(1)], 1)).sigmoid()


class GAM(nn.Module):
    """Global attention (Liu et al.): channel attention at every pixel, then spatial attention for every channel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden_width = width // 4
        self.channel = _build_bottleneck(width, hidden_width)
        self.narrow = nn.Sequential(
            nn.Conv2d(width, hidden_width, 7, padding=3, groups=4), nn.BatchNorm2d(hidden_width), nn.ReLU(inplace=True)
        )
        self.widen = nn.Sequential(nn.Conv2d(hidden_width, width, 7, padding=3, groups=4), nn.BatchNorm2d(width))
        # nn.ChannelShuffle has no ONNX export.
        self.shuffle = nn.Buffer(torch.arange(hidden_width).view(4, -1).T.flatten(), persistent=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x * self.channel(x.permute(0, 2, 3, 1)).sigmoid().permute(0, 3, 1, 2)
        shuffled = self.narrow(x).permute(0, 2, 3, 1).index_select(3, self.shuffle).permute(0, 3, 1, 2)
        return x * self.widen(shuffled).sigmoid()


def _flatten_pixels(x: torch.Tensor) -> torch.Tensor:
    return x.permute(0, 2, 3, 1).reshape(-1, x.shape[2] * x.shape[3], x.shape[1])


def _attend_channels(pixels: torch.Tensor) -> torch.Tensor:
    """CAM on B×HW×C. The paper's softmax(rowmax(S) − S) is softmax(−S)."""
    return pixels @ (-(pixels.transpose(1, 2) @ pixels)).softmax(-1).transpose(1, 2)


def _attend_pixels(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    """PAM on B×HW×C, without storing the HW×HW weights."""
    if not torch.jit.is_scripting():
        is_recorded = torch.is_grad_enabled() or torch.jit.is_tracing() or torch.compiler.is_compiling()
        if not is_recorded and value.dtype == torch.float32 and choose_backend(value.device) == "numba":
            return import_module("cupdisc.networks.numba_attention").compute_attention(query, key, value)
    padding = [0, value.shape[2] - query.shape[2]]  # the fused kernels require one head size and contiguous rows
    query, key, value = [y.contiguous()[:, None] for y in [F.pad(query, padding), F.pad(key, padding), value]]
    return F.scaled_dot_product_attention(query, key, value, scale=1.0)[:, 0]


class DAM(nn.Module):
    """Dual attention (Fu et al.): among pixels (PAM) plus among channels (CAM). At initialisation it returns 2x."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Conv2d(width, width // 8, 1)
        self.key = nn.Conv2d(width, width // 8, 1)
        self.value = nn.Conv2d(width, width, 1)
        self.position_gain = nn.Parameter(torch.zeros(1))
        self.channel_gain = nn.Parameter(torch.zeros(1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        query, key, value = _flatten_pixels(self.query(x)), _flatten_pixels(self.key(x)), _flatten_pixels(self.value(x))
        pixels = _flatten_pixels(x).float()
        if torch.jit.is_scripting():
            by_channel = _attend_channels(pixels)
        else:
            with torch.autocast(x.device.type, enabled=False):
                by_channel = _attend_channels(pixels)
        attended = self.position_gain * _attend_pixels(query, key, value) + self.channel_gain * by_channel
        return 2 * x + attended.reshape(-1, x.shape[2], x.shape[3], x.shape[1]).permute(0, 3, 1, 2)


class EdgeAttention(nn.Module):
    """Weigh an encoder feature by the background, the predicted boundary and the image's edges.

    Args:
        width: channels of the feature.
        units: which of "cbam", "gam" and "dam" follow the fusion.
    """

    def __init__(self, width: int, units: tuple[str, ...]) -> None:
        super().__init__()
        self.laplacian = Laplacian()
        self.fuse = build_conv_bn_relu(3 * width, width)
        self.mask = nn.Sequential(nn.Conv2d(width, 1, 3, padding=1), nn.BatchNorm2d(1), nn.Sigmoid())
        self.refine = CBAM(width) if "cbam" in units else GAM(width) if "gam" in units else nn.Identity()
        self.dam = DAM(width) if "dam" in units else None

    def forward(self, skip: torch.Tensor, side_logits: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
        """Return B×C×H×W for `skip` of that shape, B×2×H×W `side_logits` and one-channel `edges` of any size."""
        predicted = side_logits.float().sigmoid().mean(1, keepdim=True)
        edges = F.interpolate(edges, skip.shape[2:], mode="bilinear", align_corners=True)
        weights = [1 - predicted, self.laplacian(predicted), edges]
        fused = self.fuse(torch.cat([skip * weight.to(skip.dtype) for weight in weights], 1))
        output = self.refine(skip + fused * self.mask(fused))
        if self.dam is not None:
            output = output + self.dam(skip)
        return output
