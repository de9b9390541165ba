"""The four orders in which the scan visits a map: by rows, by columns, and each of these reversed."""

from __future__ import annotations

import torch


def compute_pixel_order(height: int, width: int) -> torch.Tensor:
    """Return 4×L row-major indices, L = `height`·`width`: the pixel that each direction visits at each step."""
    rows = torch.arange(height * width)
    columns = rows.view(height, width).t().flatten()
    return torch.stack([rows, columns, rows.flip(0), columns.flip(0)])


def compute_sequence_index(height: int, width: int, device: torch.device) -> torch.Tensor:
    """Return L×4 indices on `device`: each step of each direction, in the 4·L pixels of four concatenated maps."""
    return (compute_pixel_order(height, width).t() + torch.arange(4) * (height * width)).to(device)


def to_sequences(maps: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    """Flatten four maps to L×4×B×C sequences, each in the order of its direction.

    Args:
        maps: 4×B×H×W×C, in image order.
        index: L×4, from `compute_sequence_index`.
    """
    pixels = maps.transpose(0, 1).reshape(-1, index.shape[0] * 4, maps.shape[4])
    return pixels.index_select(1, index.flatten()).view(-1, index.shape[0], 4, maps.shape[4]).permute(1, 2, 0, 3)


def merge_sequences(sequences: torch.Tensor, height: int, width: int) -> torch.Tensor:
    """Return the B×H×W×C sum of the four directions, in image order.

    Args:
        sequences: L×4×B×C, each in the order of its direction.
        height: H, in pixels.
        width: W, in pixels.
    """
    steps = compute_pixel_order(width, height)[:2]  # the step at which each pixel is reached, by rows and by columns
    steps = torch.cat([steps, height * width - 1 - steps])
    index = (4 * steps + torch.arange(4)[:, None]).flatten().to(sequences.device)
    pixels = sequences.reshape(4 * height * width, -1, sequences.shape[3]).index_select(0, index)
    return pixels.view(4, height, width, -1, sequences.shape[3]).sum(0).permute(2, 0, 1, 3)
