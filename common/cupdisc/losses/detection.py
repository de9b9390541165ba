"""YOLOv10's dual assignment and loss, for photos with one box or none."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional as F

from cupdisc.networks.yolov10 import decode_boxes, flatten_levels, get_side_logits

EPSILON = 1e-7


def compute_complete_iou(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Return the CIoU of two broadcastable …×4 tensors of boxes (left, top, right, bottom)."""
    (start, end), (other_start, other_end) = first.chunk(2, -1), second.chunk(2, -1)
    size, other_size = end - start, other_end - other_start
    intersection_size = (torch.minimum(end, other_end) - torch.maximum(start, other_start)).clamp(min=0)
    overlap = _compute_area(intersection_size)
    iou = overlap / (_compute_area(size) + _compute_area(other_size) - overlap + EPSILON)
    diagonal = (torch.maximum(end, other_end) - torch.minimum(start, other_start)).square().sum(-1)
    distance = ((start + end - other_start - other_end) / 2).square().sum(-1)
    aspect = 4 / math.pi**2 * (_compute_aspect_angle(size) - _compute_aspect_angle(other_size)).square()
    weight = (aspect / (1 - iou + aspect + EPSILON)).detach()
    return iou - distance / (diagonal + EPSILON) - weight * aspect


def _compute_area(size: torch.Tensor) -> torch.Tensor:
    return size[..., 0] * size[..., 1]  # the gradient of prod() looks for zeros, which waits for the GPU


def _compute_aspect_angle(size: torch.Tensor) -> torch.Tensor:
    return torch.atan(size[..., 0] / (size[..., 1] + EPSILON))


def compute_side_distances(anchors: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
    """Return the distances from …×2 `anchors` to the four sides of B×1×4 `boxes`; all are positive inside."""
    return torch.cat([anchors - boxes[..., :2], boxes[..., 2:] - anchors], -1)


def find_candidates(anchors: torch.Tensor, strides: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
    """Return a B×N mask of the anchors strictly inside the B×1×4 `boxes`, or else the finest level's nearest one."""
    inside = compute_side_distances(anchors, boxes).amin(2) > 0
    distance = (anchors - (boxes[..., :2] + boxes[..., 2:]) / 2).square().sum(2)
    nearest = distance.masked_fill(strides[:, 0] > strides[0], math.inf).argmin(1, keepdim=True)
    fallback = torch.arange(len(anchors), device=anchors.device) == nearest
    has_box = (boxes[..., 2:] > boxes[..., :2]).all(2)
    return torch.where(inside.any(1, keepdim=True), inside, fallback) & has_box


@torch.no_grad()
def assign_targets(
    predicted: torch.Tensor, scores: torch.Tensor, boxes: torch.Tensor, candidates: torch.Tensor, count: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the B×`count` best-aligned anchors and their target scores, which are 0 where candidates run out."""
    overlap = compute_complete_iou(predicted, boxes).clamp(min=0) * candidates
    # In logarithms, because the sixth power of an untrained network's overlap with a small box underflows.
    alignment, anchor_indices = (0.5 * scores.clamp(min=1e-30).log() + 6 * overlap.log()).topk(count, 1)
    relative = (alignment - alignment[:, :1]).exp().nan_to_num(0)
    return anchor_indices, relative * overlap.gather(1, anchor_indices).amax(1, keepdim=True)


class YOLOv10Loss(nn.Module):
    """Class, box and distribution focal loss, summed over both heads and multiplied by the batch size."""

    def forward(self, outputs: Sequence[torch.Tensor], target: torch.Tensor) -> torch.Tensor:
        """`outputs` come from `YOLOv10` in train mode; `target` is B×4 boxes in input pixels, all zero for no disc."""
        boxes = target.float()[:, None]
        with torch.autocast(target.device.type, enabled=False):
            return len(boxes) * (
                self.compute_head_loss(outputs[:3], boxes, 10) + self.compute_head_loss(outputs[3:], boxes, 1)
            )

    def compute_head_loss(
        self, levels: Sequence[torch.Tensor], boxes: torch.Tensor, positive_count: int
    ) -> torch.Tensor:
        """Return one head's loss, with `positive_count` anchors assigned to each of the B×1×4 `boxes`."""
        values, anchors, strides = flatten_levels(list(levels))
        logits = values[:, :, -1]
        anchor_indices, weights = assign_targets(
            decode_boxes(values.detach(), anchors, strides),
            logits.detach().sigmoid(),
            boxes,
            find_candidates(anchors, strides, boxes),
            positive_count,
        )
        target_scores = torch.zeros_like(logits).scatter(1, anchor_indices, weights)
        class_loss = F.binary_cross_entropy_with_logits(logits, target_scores, reduction="sum")

        values, anchors, strides = (
            values.take_along_dim(anchor_indices[..., None], 1),
            anchors[anchor_indices],
            strides[anchor_indices],
        )
        box_loss = 1 - compute_complete_iou(decode_boxes(values, anchors, strides), boxes)
        distances = (compute_side_distances(anchors, boxes) / strides).clamp(0, 14.99)
        log_probabilities = get_side_logits(values).log_softmax(3)
        bins = torch.arange(log_probabilities.shape[3], device=values.device)
        two_nearest_bins = (1 - (distances[..., None] - bins).abs()).clamp(min=0)
        focal_loss = -(two_nearest_bins * log_probabilities).sum(3).mean(2)
        return (0.5 * class_loss + (weights * (7.5 * box_loss + 1.5 * focal_loss)).sum()) / weights.sum().clamp(min=1)
