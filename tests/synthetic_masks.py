"""Synthetic fundus photos whose disc and cup are known exactly."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter


def draw_mask(size=(320, 240), centre=(110, 120), disc=(26, 30), cup=(16, 12)):
    """Return an H×W 0/1/2 mask of two ellipses; `size` is (width, height) and the radii are (x, y)."""
    y, x = np.ogrid[: size[1], : size[0]]

    def draw_ellipse(radii):
        return ((x + 0.5 - centre[0]) / radii[0]) ** 2 + ((y + 0.5 - centre[1]) / radii[1]) ** 2 <= 1

    mask = draw_ellipse(disc).astype(np.uint8)
    if cup:
        mask[draw_ellipse(cup)] = 2
    return mask


def draw_photo(mask, seed=0):
    """Return a Pillow photo of `mask`: a red retina, an orange rim, a pale cup and a few vessels."""
    generator = np.random.default_rng(seed)
    colours = np.array([(150, 60, 30), (225, 140, 70), (250, 215, 150)])
    pixels = colours[mask] * generator.uniform(0.85, 1) + generator.normal(0, 3, (*mask.shape, 3))
    photo = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    centre = np.argwhere(mask).mean(0)[::-1] if mask.any() else np.zeros(2)
    for angle in generator.uniform(0, 2 * np.pi, 5):
        end = centre + max(mask.shape) * np.array([np.cos(angle), np.sin(angle)])
        ImageDraw.Draw(photo).line([*centre, *end], fill=(115, 30, 20), width=max(1, len(mask) // 120))
    return photo.filter(ImageFilter.GaussianBlur(1))
