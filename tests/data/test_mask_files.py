import base64
import io
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from annotation_files import (
    CUP_POINTS,
    DISC_POINTS,
    SHAPES,
    SIZE,
    trace_ellipse,
    write_coco,
    write_contour,
    write_cvat,
    write_labelme,
)
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as PolygonPath
from PIL import Image
from scipy.io import savemat
from synthetic_masks import draw_mask

from cupdisc.data.mask_files import decode_mask_files, get_mask_file, group_mask_paths, is_mask_file, list_mask_paths
from cupdisc.errors import FileError
from cupdisc.photos.annotations.shapes import fill_polygon

MASK = draw_mask(SIZE, (36, 30), (16, 18), (9, 7))


def decode_only_mask(file, size=None):
    assert is_mask_file(file)
    (path,) = list_mask_paths(file)
    assert get_mask_file(path) == file
    return decode_mask_files({"mask": path}, size=size)


def encode_run_lengths(pixels):
    return [0] * bool(pixels[0]) + [len(list(run)) for _, run in itertools.groupby(pixels)]


@given(st.integers(0, 10**6), st.integers(3, 12))
def test_a_polygon_covers_the_pixels_whose_centres_it_contains(seed, vertex_count):
    generator = np.random.default_rng(seed)
    angles = (np.arange(vertex_count) + generator.uniform(0, 0.4, vertex_count)) * 2 * np.pi / vertex_count
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * generator.uniform(1, 20, (vertex_count, 1))
    points += generator.uniform(-10, 40, 2)
    centres = np.argwhere(np.ones((20, 30)))[:, ::-1] + 0.5
    assert np.array_equal(fill_polygon(points, (30, 20)).ravel(), PolygonPath(points).contains_points(centres))


def test_polygons_give_the_same_mask_in_every_format(tmp_path):
    shapes = [("Optic Cup", CUP_POINTS), ("optic_disk", DISC_POINTS[::-1]), ("discLoc", 2 * DISC_POINTS)]
    for file in (
        write_labelme(tmp_path / "a.json", shapes),
        write_coco(tmp_path / "coco.json", {"C:\\study\\a.jpg": shapes, "unannotated.jpg": []}),
        write_cvat(tmp_path / "cvat.xml", {"../a.jpg": shapes}),
    ):
        assert np.array_equal(decode_only_mask(file).mask, MASK)
    assert list_mask_paths(tmp_path / "coco.json") == [tmp_path / "coco.json" / "study" / "a.jpg"]


def test_labelme_circles_and_bitmaps_without_an_image_size(tmp_path):
    png = io.BytesIO()
    Image.fromarray(np.ones((4, 6), np.uint8)).save(png, "PNG")
    shapes = [
        {"label": "disc", "shape_type": "circle", "points": [[36, 30], [36, 45]]},
        {"label": "disc", "shape_type": "rectangle", "points": [[0, 0], [60, 60]]},
        {"label": "cup", "shape_type": "mask", "points": [[33, 28], [38, 31]]},
    ]
    shapes[2]["mask"] = base64.b64encode(png.getvalue()).decode()
    (tmp_path / "a.json").write_text(json.dumps({"shapes": shapes}), encoding="utf-8-sig")
    expected = draw_mask(SIZE, (36, 30), (15, 15), None)
    expected[28:32, 33:39] = 2
    assert np.array_equal(decode_only_mask(tmp_path / "a.json", SIZE).mask, expected)
    assert np.array_equal(np.argwhere(decode_only_mask(tmp_path / "a.json").mask), np.argwhere(expected))


def test_cvat_ellipses_and_bitmaps(tmp_path):
    counts = ", ".join(map(str, encode_run_lengths((MASK[23:37, 27:45] == 2).ravel())))
    shapes = [
        '<ellipse label="OD" cx="36" cy="30" rx="18" ry="16" rotation="90"/>',
        f'<mask label="OC" rle="{counts}" left="27" top="23" width="18" height="14"/>',
    ]
    assert np.array_equal(decode_only_mask(write_cvat(tmp_path / "a.xml", {"a.jpg": shapes})).mask, MASK)
    shapes = ['<ellipse label="disc" cx="36" cy="30" rx="20" ry="4" rotation="45"/>']
    mask = decode_only_mask(write_cvat(tmp_path / "b.xml", {"a.jpg": shapes})).mask
    assert (mask[40, 46], mask[20, 46]) == (1, 0)  # clockwise


def test_coco_run_lengths(tmp_path):
    disc = {"size": SIZE[::-1], "counts": encode_run_lengths((MASK > 0).T.ravel())}
    # The runs 2548, 5, 67, 3 and 4289: the columns 35 and 36, from row 28.
    cup = {"size": SIZE[::-1], "counts": "d_25S2NnS4"}
    expected = MASK.clip(max=1)
    expected[28:33, 35] = expected[28:31, 36] = 2
    file = write_coco(tmp_path / "a.json", {"a.jpg": [("disc", disc), ("cup", cup)]})
    assert np.array_equal(decode_only_mask(file).mask, expected)


@pytest.mark.parametrize(
    ("header", "line_format"),
    [("", "  {0}   {1}"), ("x,y\n", "{0},{1}"), ("", "{0} , {1}"), ("\ufeffX;Y\n", "{0};{1}"), ("y\tx\n", "{1}\t{0}")],
)
def test_contour_files(tmp_path, header, line_format):
    for name, points in SHAPES:
        text = header + "\r\n".join(line_format.format(*point) for point in points) + "\r\n\r\n"
        (tmp_path / f"a_{name}.txt").write_bytes((text.replace(".", ",") if ";" in text else text).encode())
    (paths,) = group_mask_paths(filter(is_mask_file, tmp_path.iterdir())).values()
    assert np.array_equal(decode_mask_files(paths, size=SIZE).mask, MASK)
    assert not decode_mask_files({"disc": paths["disc"]}).has_cup


@pytest.mark.parametrize("variables", [{"mask": MASK}, {"maskFull": MASK.astype(float), "mask": MASK[9:]}, {"m": MASK}])
def test_matlab_masks(tmp_path, variables):
    savemat(tmp_path / "a.mat", variables)
    assert np.array_equal(decode_only_mask(tmp_path / "a.mat").mask, MASK)


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ([("cup", CUP_POINTS)], "no shape is labelled `disc` .its labels: 'cup'"),
        ([*SHAPES, ("Disc", DISC_POINTS + 30)], "2 outlines are labelled as the disc"),
        ([("disc", DISC_POINTS), ("cupp", CUP_POINTS)], "'cupp' lies in the disc"),
        ([("", CUP_POINTS)], "no shape is labelled `disc`"),
        ([("disc", CUP_POINTS), ("cup", DISC_POINTS)], "swapped"),
        ([("disc", DISC_POINTS), ("cup", trace_ellipse((70, 30), (5, 5)))], "the cup leaves the disc"),
        ([("disc", DISC_POINTS[:2])], "is a box, a line or a point"),
        ([("disc", DISC_POINTS + 500)], "covers no pixel"),
        ([("disc", DISC_POINTS * np.nan)], "not a number"),
    ],
)
def test_ambiguous_shapes_are_refused(tmp_path, shapes, cause):
    with pytest.raises(FileError, match=rf"a\.json: .*{cause}"):
        decode_only_mask(write_labelme(tmp_path / "a.json", shapes))


def test_damaged_and_oversized_files_are_refused(tmp_path):
    files = [write_labelme(tmp_path / "a.json"), write_cvat(tmp_path / "a.xml", {"a.jpg": SHAPES}), tmp_path / "a.mat"]
    savemat(files[2], {"mask": MASK})
    for file in files:
        file.write_bytes(file.read_bytes()[:300])
    files += [write_labelme(tmp_path / "b.json", size=(10**6, 10**6)), write_contour(tmp_path / "a.txt", DISC_POINTS)]
    files[-1].write_text(files[-1].read_text() + "end\n")
    for file in files:
        with pytest.raises(FileError, match=file.name):
            decode_only_mask(file)


def test_other_json_xml_and_text_files_are_not_masks(tmp_path):
    for name, text in {"a.json": '{"images": 3}', "a.xml": "<exam/>", "a.txt": "Notes\n1 2\nof\nthe study"}.items():
        (tmp_path / name).write_text(text)
        assert not is_mask_file(tmp_path / name)


def test_discs_and_cups_are_joined_by_name_directory_and_grader():
    pairs = [
        ("a_disc.png", "a_cup.png"),
        ("x/disc/a.png", "x/cup/a.png"),
        ("c/RET1OD_disc_exp1.txt", "c/RET1OD_cup_exp1.txt"),
        ("c/RET1OD_disc_exp2.txt", "c/RET1OD_cup_exp2.txt"),
    ]
    singles = {"b.png": "mask", "b_OD.png": "disc", "y/a_cup.png": "cup"}
    expected = {Path(disc): {"disc": Path(disc), "cup": Path(cup)} for disc, cup in pairs}
    expected |= {Path(name): {role: Path(name)} for name, role in singles.items()}
    assert group_mask_paths(map(Path, [*itertools.chain(*pairs), *singles])) == expected
    with pytest.raises(FileError, match="is a cup without a disc"):
        decode_mask_files({"cup": Path("y/a_cup.png")})
