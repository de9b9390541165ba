import io

import numpy as np
import pytest
from PIL import Image
from synthetic_masks import draw_mask

from cupdisc.geometry import Box
from cupdisc.measurement.label_map import CroppedLabelMap
from cupdisc.photos.masks import CUP, PALETTE, RIM
from cupdisc.photos.reading import read_photo
from cupdisc.results.overlay import render_overlay_jpeg


@pytest.mark.parametrize("scale", [1, 12])
def test_contours_lie_on_the_edges_in_the_photo(scale):
    mask = draw_mask((90 * scale, 60 * scale), (30 * scale, 25 * scale), (10 * scale, 12 * scale), (6 * scale,) * 2)
    photo = read_photo(np.uint8([(0, 0, 0), (130, 0, 0), (255, 0, 0)])[mask])
    label_map = CroppedLabelMap.from_mask(mask)
    panel = np.asarray(Image.open(io.BytesIO(render_overlay_jpeg(photo, label_map, {"status": "ok"}))))[:, :320]
    red = photo.view(label_map.box.square(1.6), 320)[..., 0]
    for label, red_threshold in ((RIM, 65), (CUP, 192)):
        line = np.abs(panel.astype(int) - PALETTE[label]).max(axis=2) < 40
        left, top, right, bottom = Box.from_mask(red > red_threshold)
        assert Box.from_mask(line) == pytest.approx((left - 1, top - 1, right + 1, bottom + 1), abs=1)
