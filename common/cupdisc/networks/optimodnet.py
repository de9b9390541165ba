"""OptiModNet (Ghosh et al.): a 2D UNETR with grouped-query attention and channel attention."""

from __future__ import annotations

import torch
from torch import nn
from torch.nn import functional as F

WIDTH = 128
HEAD_WIDTH = 16
PATCH_SIZE = 16
GRID_SIZE = 16  # patches across the paper's 256² input
EPSILON = 1e-3  # Keras's default, which the authors' model has


def build_conv_block(in_channels: int, out_channels: int) -> nn.Sequential:
    """Return a 3×3 convolution, batch norm and ReLU."""
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, 3, padding=1),
        nn.BatchNorm2d(out_channels, eps=EPSILON),
        nn.ReLU(inplace=True),
    )


def build_upsampling_layer(in_channels: int, out_channels: int) -> nn.ConvTranspose2d:
    """Return a transposed convolution that doubles the height and width."""
    return nn.ConvTranspose2d(in_channels, out_channels, 2, stride=2)


def build_skip_path(out_channels: int, doublings: int) -> nn.Sequential:
    """Return layers that upsample a token map `doublings` times by 2, to a decoder stage's `out_channels`."""
    widths = [WIDTH] + [out_channels] * (doublings - 1)
    return nn.Sequential(
        *(
            nn.Sequential(build_upsampling_layer(width, out_channels), build_conv_block(out_channels, out_channels))
            for width in widths
        )
    )


class GroupedQueryAttention(nn.Module):
    """Self-attention in which `group` neighbouring query heads share one key and value head."""

    def __init__(self, group: int) -> None:
        super().__init__()
        self.group = group
        self.head_width = HEAD_WIDTH
        self.query = nn.Linear(WIDTH, WIDTH)
        self.key = nn.Linear(WIDTH, WIDTH // group)
        self.value = nn.Linear(WIDTH, WIDTH // group)
        self.project = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch_size, tokens, width = x.shape
        # A group's queries are concatenated into one longer sequence. Unlike `enable_gqa`, this suits every fused
        # kernel and exporter, and it copies no keys.
        query = self.query(x).reshape(batch_size, tokens, -1, self.group * self.head_width).transpose(1, 2)
        query = query.reshape(batch_size, -1, tokens * self.group, self.head_width)
        key = self.key(x).reshape(batch_size, tokens, -1, self.head_width).transpose(1, 2)
        value = self.value(x).reshape(batch_size, tokens, -1, self.head_width).transpose(1, 2)
        attended = F.scaled_dot_product_attention(query, key, value)
        attended = attended.reshape(batch_size, -1, tokens, self.group * self.head_width).transpose(1, 2)
        return self.project(attended.reshape(batch_size, tokens, width))


class TransformerBlock(nn.Module):
    """Pre-norm attention and MLP on B×L×128 tokens."""

    def __init__(self, group: int) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(WIDTH, eps=EPSILON), GroupedQueryAttention(group))
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH, eps=EPSILON),
            nn.Linear(WIDTH, 32),
            nn.GELU(),
            nn.Dropout(0.1),
            nn.Linear(32, WIDTH),
            nn.Dropout(0.1),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x + self.attend(x)
        return x + self.mlp(x)


class ChannelAttention(nn.Module):
    """Squeeze-and-excitation on B×C×H×W maps."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.Linear(channels, channels // 16), nn.ReLU(), nn.Linear(channels // 16, channels), nn.Sigmoid()
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        mean = x.sum(3).mean(2) / x.shape[3]  # the gradient of a sum is a view, which suits any memory layout
        return x * self.gate(mean)[:, :, None, None]


class DecoderStage(nn.Module):
    """Upsamples a map by 2 and fuses it with an encoder map that has passed through `skip`."""

    def __init__(
        self, in_channels: int, width: int, skip: nn.Module, channel_attention: bool, out_channels: int
    ) -> None:
        super().__init__()
        self.enlarge = build_upsampling_layer(in_channels, width)
        self.skip = skip
        self.fuse = nn.Sequential(
            ChannelAttention(2 * width) if channel_attention else nn.Identity(),
            build_conv_block(2 * width, width),
            build_conv_block(width, width),
        )
        self.head = nn.Conv2d(width, out_channels, 1)

    def forward(self, x: torch.Tensor, encoder_map: torch.Tensor) -> torch.Tensor:
        return self.fuse(torch.cat([self.enlarge(x), self.skip(encoder_map)], 1))


class OptiModNet(nn.Module):
    """Segments B×3×H×W photos in [0, 1]. The position table has the size for 256², and is interpolated for other sizes.

    In eval mode it returns B×out_channels×H×W logits. In train mode it returns the logits of all four decoder stages,
    from an eighth of that size to all of it, for `AggregatedPyramidLoss`.

    Args:
        grouped_query: let the 8 query heads share 4 key and value heads, instead of having 8.
        channel_attention: weigh the channels at the start of each decoder stage.
        out_channels: 2 for disc and cup; the paper trains one network of 1 channel for each.
    """

    def __init__(self, grouped_query: bool = True, channel_attention: bool = True, out_channels: int = 2) -> None:
        super().__init__()
        self.embed = nn.Conv2d(3, WIDTH, PATCH_SIZE, stride=PATCH_SIZE)
        self.position = nn.Parameter(torch.empty(GRID_SIZE**2, WIDTH).uniform_(-0.05, 0.05))
        self.table_shape = [1, WIDTH, GRID_SIZE, GRID_SIZE]  # TorchScript reads no global numbers
        group = 2 if grouped_query else 1
        self.encoder = nn.ModuleList(nn.Sequential(*(TransformerBlock(group) for _ in range(3))) for _ in range(4))
        image_skip = nn.Sequential(build_conv_block(3, 16), build_conv_block(16, 16))
        self.decoder = nn.ModuleList(
            DecoderStage(in_channels, width, skip, channel_attention, out_channels)
            for in_channels, width, skip in [
                (WIDTH, 128, build_skip_path(128, 1)),
                (128, 64, build_skip_path(64, 2)),
                (64, 32, build_skip_path(32, 3)),
                (32, 16, image_skip),
            ]
        )
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear) and layer.bias is not None:
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        patches = self.embed(image)
        position = F.interpolate(self.position.T.reshape(self.table_shape), patches.shape[2:], mode="bilinear")
        tokens = (patches + position).flatten(2).transpose(1, 2)
        maps = [image]
        for blocks in self.encoder:
            tokens = blocks(tokens)
            maps.append(tokens.transpose(1, 2).reshape(patches.shape))
        x = maps[4]
        logits = []
        for index, stage in enumerate(self.decoder):
            x = stage(x, maps[3 - index])
            logits.append(stage.head(x))  # type: ignore[operator]
        if not torch.jit.is_scripting() and self.training:  # a scripted network has one return type
            return logits  # type: ignore[return-value]
        return logits[-1]
