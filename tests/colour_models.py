"""Bundles whose networks threshold the colours of synthetic photos, so that tests know the expected mask."""

import json
import shutil

import numpy as np
import torch
from torch import nn

from cupdisc.inference.bundles import LANDMARKS_SUBDIRECTORY, LOCALISER_SUBDIRECTORY, find_bundle
from cupdisc.inference.polar import ANGLE_COUNT, RING_COUNT

CONVENTION_VCDRS = {"small": 0.3, "large": 0.7}
RAMP_PEAK, RAMP_RANGE = 240, 100


class ColourSegmenter(nn.Module):
    """Disc is what is redder than the synthetic retina, and cup what is greener than the synthetic rim."""

    def __init__(self, gain=40):
        super().__init__()
        self.gain = gain
        self.colours = nn.Conv2d(3, 2, 1)
        self.colours.weight.data = torch.eye(2, 3)[:, :, None, None]
        self.colours.bias.data = -torch.tensor([187.5, 177.5]) / 255

    def forward(self, image):
        return self.gain * self.colours(image)


class ConventionSegmenter(ColourSegmenter):
    """Has a channel pair for each of `conventions`, which segments `draw_ramp_photo` with that one's vCDR."""

    def __init__(self, conventions):
        super().__init__()
        self.vcdrs = [CONVENTION_VCDRS[name] for name in conventions]

    def forward(self, image):
        disc = super().forward(image)[:, 0]
        relative_radius = (RAMP_PEAK - 255 * image[:, 1]) / RAMP_RANGE
        return torch.stack([logits for vcdr in self.vcdrs for logits in (disc, 100 * (vcdr - relative_radius))], 1)


class ColourLocaliser(ColourSegmenter):
    """Returns the box of the disc's colour, `zoom` times too large, after a worse box."""

    def __init__(self, zoom=1.0):
        super().__init__()
        self.zoom = zoom

    def forward(self, image):
        disc = (self.colours(image)[:, 0] > 0).float()
        projections = torch.stack([disc.amax(1), disc.amax(2)], 1)
        size = projections.sum(2)
        centre = (projections * (torch.arange(projections.shape[2]) + 0.5)).sum(2) / size.clamp(min=1)
        half = self.zoom * size / 2
        best = torch.cat([centre - half, centre + half, 0.9 * projections[:, :1].amax(2)], 1)
        return torch.stack([best / 2, best], 1)


class CloseUpLocaliser(ColourLocaliser):
    """Scores a disc 0.9 if it spans over 40% of the image, and 0.3 otherwise."""

    def forward(self, image):
        candidates = super().forward(image)
        is_small = candidates[..., 3] - candidates[..., 1] < 0.4 * image.shape[2]
        candidates[..., 4] /= 1 + 2 * is_small
        return candidates


class ConstantLandmarks(nn.Module):
    """Accepts every disc, and gives no direction for the fovea."""

    def __init__(self):
        super().__init__()
        self.logits = nn.Parameter(9 * torch.eye(1, 1 + RING_COUNT * ANGLE_COUNT))

    def forward(self, image):
        return self.logits.expand(image.shape[0], -1)


def edit_config(bundle, **changes):
    path = bundle / "configs" / "inference.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes), encoding="utf-8")


def copy_bundle(name, directory, network, **changes):
    """A copy of a shipped bundle's configs, with the weights of `network`."""
    shutil.copytree(find_bundle(name) / "configs", directory / "configs")
    edit_config(directory, **changes)
    (directory / "models").mkdir()
    torch.save(network.state_dict(), directory / "models" / "model.pt")
    return directory


def make_colour_bundle(directory, name="cross_camera_unet", zoom=1.0, **settings):
    """A segmenter with the configs of the shipped bundle `name`, and its own localiser and landmark model."""
    segmenter = {"_target_": "colour_models.ColourSegmenter", "gain": "@gain"}
    copy_bundle(name, directory, ColourSegmenter(), network_def=segmenter, gain=40, **settings)
    localiser = {"_target_": "colour_models.ColourLocaliser", "zoom": zoom}
    copy_bundle("disc_localiser", directory / LOCALISER_SUBDIRECTORY, ColourLocaliser(), network_def=localiser)
    landmarks = {"_target_": "colour_models.ConstantLandmarks"}
    copy_bundle("retina_landmarks", directory / LANDMARKS_SUBDIRECTORY, ConstantLandmarks(), network_def=landmarks)
    return directory


def make_convention_bundle(directory, **settings):
    """A colour bundle whose network has the conventions of `CONVENTION_VCDRS`, with equal consensus weights."""
    network_def = {"_target_": "colour_models.ConventionSegmenter", "conventions": "@conventions"}
    bundle = make_colour_bundle(directory)
    edit_config(bundle, **{"network_def": network_def, "conventions": [*CONVENTION_VCDRS], "consensus": {}} | settings)
    return bundle


def draw_ramp_photo():
    """H×W×3 pixels of a disc of radius 50, in which green falls linearly from the centre to the edge."""
    y, x = np.ogrid[:240, :320]
    relative_radius = np.hypot(x + 0.5 - 110, y + 0.5 - 120) / 50
    pixels = draw_flat_photo((relative_radius < 1).astype(np.uint8))
    pixels[..., 1] = np.where(relative_radius < 1, (RAMP_PEAK - RAMP_RANGE * relative_radius).round(), pixels[..., 1])
    return pixels


def draw_flat_photo(mask):
    """H×W×3 pixels in exactly the colours that the networks expect."""
    return torch.tensor([(150, 60, 30), (225, 140, 70), (250, 215, 150)], dtype=torch.uint8).numpy()[mask]
