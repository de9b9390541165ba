"""Faults that exporting gives a whole photo, shared with the benchmarks.

Each takes uint8 H×W×3 `pixels` and their H×W `mask` of 0/1/2, and returns the faulty pixels.
"""

import cv2
import numpy as np

SEPIA = np.array([[0.393, 0.769, 0.189], [0.349, 0.686, 0.168], [0.272, 0.534, 0.131]], np.float32)


def add_title_bar(pixels, mask):
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None].repeat(3, 2)
    return np.vstack([np.full((len(pixels) // 8, *pixels.shape[1:]), (20, 70, 190), np.uint8), grey])


def draw_outlines(pixels, mask, colour):
    drawn = pixels.copy()
    thickness = max(1, round(np.count_nonzero(mask.any(1)) / 80))
    for label in (1, 2):
        contours, _ = cv2.findContours((mask >= label).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        # A grader's cup differs from the model's, and only then does following the line change the ratio.
        centre = np.argwhere(mask).mean(0)[::-1]
        scaled = [((contour - centre) * (1 if label == 1 else 0.7) + centre).astype(np.int32) for contour in contours]
        cv2.polylines(drawn, scaled, True, colour, thickness, cv2.LINE_AA)
    return drawn


def place_on_page(pixels, mask):
    height, width = pixels.shape[:2]
    page = np.full((4 * width, 3 * width, 3), 255, np.uint8)
    page[width // 2 : width // 2 + height, width // 3 : width // 3 + width] = pixels
    for line in range(12):
        origin = (width // 3, 2 * width + line * width // 8)
        cv2.putText(page, "Fundus photography report " * 2, origin, 0, width / 400, (0, 0, 0), max(1, width // 300))
    return page


def make_stereo_photo(pixels, mask):
    """Two close-ups with different exposures, in one 3:2 image."""
    (top, left), (bottom, right) = np.argwhere(mask).min(0), np.argwhere(mask).max(0)
    x, y, size = (left + right) // 2, (top + bottom) // 2, bottom - top
    half = pixels[max(y - 2 * size, 0) : y + 2 * size, max(x - 3 * size // 2, 0) : x + 3 * size // 2]
    return np.hstack([half, cv2.GaussianBlur(half // 3 * 2, (0, 0), size / 60)])


ROTATIONS = {
    "rotated": lambda pixels, mask: np.rot90(pixels),
    "transposed": lambda pixels, mask: pixels.swapaxes(0, 1),
}
SEVERAL_EYES = {
    "two eyes": lambda pixels, mask: np.hstack([pixels[:, ::-1], pixels]),
    "montage": lambda pixels, mask: np.tile(np.hstack([pixels, pixels[:, ::-1]]), (2, 1, 1)),
    "stereo pair": make_stereo_photo,
}
RECOLOURINGS = {
    "grey with a title bar": add_title_bar,
    "sepia": lambda pixels, mask: cv2.transform(pixels, SEPIA),
    "red and blue swapped": lambda pixels, mask: pixels[..., ::-1],
    "red-free in green": lambda pixels, mask: pixels * np.uint8([0, 1, 0]),
    "green outlines": lambda pixels, mask: draw_outlines(pixels, mask, (0, 255, 0)),
    "black outlines": lambda pixels, mask: draw_outlines(pixels, mask, (0, 0, 0)),
    "white outlines": lambda pixels, mask: draw_outlines(pixels, mask, (255, 255, 255)),
    "red outlines": lambda pixels, mask: draw_outlines(pixels, mask, (255, 0, 0)),
}
EXPORT_FAULTS = ROTATIONS | SEVERAL_EYES | RECOLOURINGS | {"on a white page": place_on_page}
