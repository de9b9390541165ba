"""Synthetic degradations of a photo, shared with the benchmarks.

Unless noted, each takes a strength, H×W×3 `pixels` in 0-255 and the box of the disc. Lengths are in disc diameters.
"""

import io

import cv2
import numpy as np
from PIL import Image

from cupdisc.geometry import Box


def blur_image(sigma: float, pixels: np.ndarray, disc: Box) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), sigma * disc.height)


def scale_exposure(gain: float, pixels: np.ndarray, disc: Box) -> np.ndarray:
    noise = np.random.default_rng(0).standard_normal(pixels.shape, np.float32)
    return pixels * np.float32(gain) + 1.5 * noise


def add_haze(opacity: float, pixels: np.ndarray, disc: Box) -> np.ndarray:
    return pixels + np.float32(opacity) * (np.float32((220, 200, 180)) - pixels) * (pixels[..., :1] > 10)


def truncate_at_image_border(fraction: float, pixels: np.ndarray, disc: Box) -> np.ndarray:
    return pixels[int(disc.top + fraction * disc.height) :]


def truncate_at_field_border(fraction: float, pixels: np.ndarray, disc: Box) -> np.ndarray:
    radius = 3 * disc.height
    centre = int(disc.centre[0]), int(disc.top + fraction * disc.height + radius)
    return pixels * cv2.circle(np.zeros_like(pixels), centre, int(radius), (1, 1, 1), cv2.FILLED)


def crop_around_disc(crop_scale: float, pixels: np.ndarray, disc: Box) -> np.ndarray:
    left, top, right, bottom = np.clip(disc.square(crop_scale), 0, None).astype(int)
    return pixels[top:bottom, left:right]


def make_stereo_pair(crop_scale: float, pixels: np.ndarray, disc: Box) -> np.ndarray:
    return np.hstack([crop_around_disc(crop_scale, pixels, disc)] * 2)


def reencode_jpeg(image: Image.Image) -> Image.Image:
    """Return a Pillow `image` after JPEG compression at quality 70."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=70)
    return Image.open(buffer)
