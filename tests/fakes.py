"""A pipeline that segments synthetic photos by colour, for tests of the code around the real one.

As a script it is the `cupdisc` command with that pipeline. Environment variables reach worker processes too:

    FAKE_PIPELINE_LOG: a file that gets a line for each photo.
    FAKE_PIPELINE_HANG_FILE: a photo of `HANG_WIDTH` blocks while this file exists.
    FAKE_SEGMENTER_VERSION, FAKE_LOCALISER_VERSION: the version of the weights; 0 by default.
"""

import os
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from cupdisc.__main__ import main
from cupdisc.conventions import CONSENSUS, get_convention_weights
from cupdisc.inference import pipeline
from cupdisc.inference.result import Result

# Photo widths in pixels that make the pipeline exit, raise or block.
CRASH_WIDTH, EXCEPTION_WIDTH, HANG_WIDTH = 131, 132, 133
SHIPPED_NAMES = ("cross_camera_unet", "optimodnet", "disc_localiser")
CONVENTIONS = ("refuge", "papila")  # of cross_camera_unet; other models have none


def build_identity(name_or_directory, version):
    name = Path(name_or_directory).name
    return {
        "name": name,
        "fingerprint": f"{name}-{version}",
        "settings": {},
        "shipped": name_or_directory in SHIPPED_NAMES,
    }


class FakePipeline:
    """Each version of either model, and each convention, dilates the cup further, so that their results differ."""

    def __init__(self, model, localiser=None, threads=None, device=None, convention=None):
        versions = [int(os.environ.get(f"FAKE_{role}_VERSION", 0)) for role in ("SEGMENTER", "LOCALISER")]
        self.identity = {
            "segmenter": build_identity(model, versions[0]),
            "localiser": build_identity(localiser or "disc_localiser", versions[1]),
        }
        self.device = device or "cpu"
        self.convention = convention or CONSENSUS
        get_convention_weights(CONVENTIONS if model == "cross_camera_unet" else (), {}, self.convention)
        self._dilation_px = sum(versions) + 2 * (CONSENSUS, *CONVENTIONS).index(self.convention)

    def load(self):
        return self

    def batch(self, photos, mm_per_pixel=None):
        return [self._segment_photo(photo, mm_per_pixel, len(photos)) for photo in photos]

    def _segment_photo(self, photo, mm_per_pixel, batch_size):
        width, height = photo.size
        if log_path := os.environ.get("FAKE_PIPELINE_LOG"):
            with Path(log_path).open("a", encoding="utf-8") as file:
                print(width, os.getpid(), os.environ.get("RANK", 0), batch_size, file=file)
        if width == CRASH_WIDTH:
            os._exit(139)
        if width == EXCEPTION_WIDTH:
            raise ZeroDivisionError
        hang_path = os.environ.get("FAKE_PIPELINE_HANG_FILE")
        while width == HANG_WIDTH and hang_path and Path(hang_path).exists():
            time.sleep(0.01)
        size_px = max(photo.size)
        green = photo.view(photo.box._replace(right=size_px, bottom=size_px), size_px)[:height, :width, 1]
        green = cv2.morphologyEx(green, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))
        mask = np.digitize(green, (95, 160)).astype(np.uint8)
        mask[cv2.dilate(np.uint8(mask == 2), None, iterations=self._dilation_px) > 0] = 2
        return Result.from_mask(mask, photo, mm_per_pixel=mm_per_pixel)


if __name__ == "__main__":
    import fakes  # workers can unpickle the class from a module, but not from every kind of script

    pipeline.Pipeline = fakes.FakePipeline
    sys.exit(main())
