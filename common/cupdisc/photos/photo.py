"""A decoded photo, from which any region can be resampled at any size."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import cv2
import numpy as np

from cupdisc.geometry import Box

# EXIF orientation: whether to swap the stored axes, then mirror left-right, then mirror top-bottom.
_ORIENTATION_TRANSFORMS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
# Decoding again costs nearly as much as the first time, so a view may first enlarge a reduced decode this much.
_MAX_UPSCALE = 1.6
_MAX_ENHANCED_SIZE_PX = 2048

type _SampleGrid = tuple[float, float]


class Photo:
    """An RGB photo as it is displayed.

    Attributes:
        size: Width and height, after the EXIF orientation.
        eye: "left" or "right" if the file records it.
        mm_per_pixel: The pixel spacing, if the file gives it.
        defects: The reasons for review that the file itself gives.
    """

    def __init__(
        self,
        pixels: np.ndarray,
        *,
        orientation: int = 1,
        eye: str | None = None,
        mm_per_pixel: float | None = None,
        defects: tuple[str, ...] = (),
        reduction: int = 1,
        stored_size: tuple[int, int] | None = None,
        decode: Callable[[int], np.ndarray] | None = None,
    ) -> None:
        """Wrap decoded pixels; `cupdisc.photos.reading.read_photo` is the usual constructor.

        Args:
            pixels: uint8 H×W×3, in stored orientation.
            orientation: The EXIF orientation, 1 to 8.
            eye: See the class.
            mm_per_pixel: See the class.
            defects: See the class.
            reduction: The power of two by which `pixels` are smaller than the stored photo.
            stored_size: Its width and height, if `pixels` are reduced.
            decode: Returns the pixels at a smaller reduction, if a view needs them.
        """
        self._orientation = orientation
        self._swap_axes, self._mirror_x, self._mirror_y = _ORIENTATION_TRANSFORMS.get(
            orientation, _ORIENTATION_TRANSFORMS[1]
        )
        self._stored_size = width, height = stored_size or (pixels.shape[1], pixels.shape[0])
        self._pyramid_levels = {reduction: pixels}
        self._overviews: dict[int, np.ndarray] = {}
        self._reduction = reduction
        self._decode = decode
        self.size = (height, width) if self._swap_axes else (width, height)
        self.box = Box(0, 0, *self.size)
        self.eye = eye
        self.mm_per_pixel = mm_per_pixel
        self.defects = defects

    def view(self, box: Box, size: int, *, refine: bool = True) -> np.ndarray:
        """Return the antialiased image of `box` as uint8 size×size×3, black outside the photo.

        Args:
            box: Any box in the coordinates of the displayed photo. One that is not square is stretched.
            size: The output's width and height in pixels.
            refine: Decode again at a higher resolution if `box` would be upscaled more than 1.6 times.
        """
        width, height = self.size
        x_grid = _compute_sample_grid(box.left, box.right, size, width, self._mirror_x)
        y_grid = _compute_sample_grid(box.top, box.bottom, size, height, self._mirror_y)
        reduction = self._select_reduction(min(box.width, box.height) / size, refine)
        grids = [(first / reduction, step / reduction) for first, step in (x_grid, y_grid)]
        image = _resample_pixels(self._get_pyramid_level(reduction), grids, size, self._swap_axes)
        for lines, (first, step), extent in ((image, y_grid, height), (image.swapaxes(0, 1), x_grid, width)):
            if not (0 <= first <= extent and 0 <= first + step * (size - 1) <= extent):
                positions = first + step * np.arange(size)
                lines[(positions < 0) | (positions > extent)] = 0
        return image

    def get_overview(self, size: int) -> np.ndarray:
        """Return the `view` of the whole photo, centred on black. It is cached, and so read-only."""
        if size not in self._overviews:
            self._overviews[size] = self.view(self.box.square(), size)
            self._overviews[size].flags.writeable = False
        return self._overviews[size]

    def to_array(self) -> np.ndarray:
        """Return the whole photo as displayed, as contiguous uint8 H×W×3 at full resolution."""
        pixels = self._get_pyramid_level(1)
        return np.ascontiguousarray(self._apply_mirroring(pixels.swapaxes(0, 1) if self._swap_axes else pixels))

    def to_display_orientation(self, plane: np.ndarray) -> np.ndarray:
        """Return a view of the H×W array `plane`, which is in stored orientation, in display orientation."""
        return self._apply_mirroring(plane.T if self._swap_axes else plane)

    def to_stored_orientation(self, plane: np.ndarray) -> np.ndarray:
        """Return a view of the H×W array `plane`, which is in display orientation, in stored orientation."""
        return self._apply_mirroring(plane).T if self._swap_axes else self._apply_mirroring(plane)

    def _apply_mirroring(self, plane: np.ndarray) -> np.ndarray:
        return plane[:: -1 if self._mirror_y else 1, :: -1 if self._mirror_x else 1]

    def select_channels(self, channels: tuple[int, int, int] | None) -> Photo:
        """Return the photo with `channels` as its red, green and blue; itself if that is None."""
        if channels is None:
            return self

        def decode_channels(reduction: int) -> np.ndarray:
            return self._get_pyramid_level(reduction).take(channels, axis=2)

        return Photo(
            decode_channels(self._reduction),
            orientation=self._orientation,
            reduction=self._reduction,
            stored_size=self._stored_size,
            decode=decode_channels if self._decode else None,
        )

    def enhance_contrast(self) -> Photo:
        """Return the photo after CLAHE on its lightness (clip limit 2, 8×8 tiles) and a gamma of 1.2."""
        return self._enhanced_photo

    @cached_property
    def _enhanced_photo(self) -> Photo:
        reduction = self._reduction
        while min(self.size) >= _MAX_ENHANCED_SIZE_PX * reduction:
            reduction *= 2
        lab = cv2.cvtColor(self._get_pyramid_level(reduction), cv2.COLOR_RGB2Lab)
        lab[..., 0] = cv2.createCLAHE(clipLimit=2, tileGridSize=(8, 8)).apply(lab[..., 0])
        gamma = np.rint(255 * np.linspace(0, 1, 256) ** (1 / 1.2)).astype(np.uint8)
        return Photo(
            cv2.LUT(cv2.cvtColor(lab, cv2.COLOR_Lab2RGB), gamma),
            orientation=self._orientation,
            eye=self.eye,
            mm_per_pixel=self.mm_per_pixel,
            reduction=reduction,
            stored_size=self._stored_size,
        )

    def _select_reduction(self, step: float, refine: bool) -> int:
        """Return the reduction for sampling every `step` photo pixels. It does not depend on earlier views."""
        reduction = self._reduction
        while refine and self._decode and reduction > 1 and reduction > step * _MAX_UPSCALE:
            reduction //= 2
        while step >= 3 * reduction and min(self.size) >= 8 * reduction:
            reduction *= 2
        return reduction

    def _get_pyramid_level(self, reduction: int) -> np.ndarray:
        """Return the pixels in stored orientation, downscaled by `reduction` from the stored top left."""
        if reduction not in self._pyramid_levels:
            if reduction < self._reduction:
                assert self._decode
                self._pyramid_levels[reduction] = self._decode(reduction)
            else:
                finer_level = self._get_pyramid_level(reduction // 2)
                height, width = finer_level.shape[0] // 2, finer_level.shape[1] // 2
                even = finer_level[: 2 * height, : 2 * width]
                self._pyramid_levels[reduction] = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
        return self._pyramid_levels[reduction]


def _compute_sample_grid(start: float, stop: float, count: int, extent: int, mirrored: bool) -> _SampleGrid:
    """Return the centre of a view's first pixel along a stored axis, and the step to the next."""
    step = (stop - start) / count
    first = start + step / 2
    return (extent - first, -step) if mirrored else (first, step)


def _resample_pixels(pixels: np.ndarray, grids: list[_SampleGrid], size: int, swap_axes: bool) -> np.ndarray:
    """Sample `pixels` on the x and y `grids`, after the blur that widens linear interpolation to the grid's step."""
    windows, sigmas, matrix = [], [], np.zeros((2, 3))
    for axis, (first, step) in enumerate(grids[::-1] if swap_axes else grids):
        extent = pixels.shape[1 - axis]
        sigma = math.sqrt(max(step**2 - 1, 1e-6) / 6)
        low, high = sorted((first, first + step * (size - 1)))
        start = min(max(int(low - 3 * sigma) - 2, 0), extent - 1)
        windows.append(slice(start, max(int(high + 3 * sigma) + 3, start + 1)))
        sigmas.append(sigma)
        matrix[axis, axis ^ swap_axes], matrix[axis, 2] = step, first - 0.5 - start
    region = pixels[windows[1], windows[0]]
    if max(sigmas) > 0.25:
        kernel_size = [2 * math.ceil(2 * sigma) + 1 for sigma in sigmas]
        region = cv2.GaussianBlur(
            region, kernel_size, sigmaX=sigmas[0], sigmaY=sigmas[1], borderType=cv2.BORDER_REPLICATE
        )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(region, matrix, (size, size), flags=flags, borderMode=cv2.BORDER_REPLICATE)
