import os
import re
import struct
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import photo_files
import pytest
import tifffile
from photo_files import save_dicom
from PIL import Image
from synthetic_masks import draw_mask, draw_photo

from cupdisc.errors import InputError, UnreadableFileError
from cupdisc.photos.defects import TWO_COLOUR_DEFECT
from cupdisc.photos.reading import read_photo

SAVERS = photo_files.SAVERS | photo_files.UNCOMMON_SAVERS
IMAGE = draw_photo(draw_mask((160, 120), (50, 45), (16, 20), (9, 8)))


def read_pixels(source):
    photo = read_photo(source)
    assert photo.size == IMAGE.size
    return photo.view(photo.box, 96).astype(int)


@pytest.fixture(params=SAVERS)
def photo_path(request, tmp_path):
    SAVERS[request.param](IMAGE, tmp_path / request.param)
    return tmp_path / request.param


def test_every_format_gives_the_same_image(photo_path):
    assert abs(read_pixels(photo_path) - read_pixels(IMAGE)).mean() < 1.5


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kept_fraction", [0.01, 0.5, 0.9])
def test_a_truncated_file_is_refused(photo_path, kept_fraction):
    if photo_path.name == "with preview.jpg":
        kept_fraction /= 2  # the preview comes after the photo
    data = photo_path.read_bytes()
    photo_path.write_bytes(data[: int(kept_fraction * len(data))])
    with pytest.raises(InputError, match=photo_path.name):
        read_photo(photo_path)


@pytest.mark.filterwarnings("ignore")
def test_fuzzed_files_give_a_photo_or_an_input_error(photo_path):
    generator, original_bytes = np.random.default_rng(0), photo_path.read_bytes()
    error_count = 0
    for trial in range(24):
        data = bytearray(original_bytes)
        start = generator.integers(min(len(data), (16, 200, 700, len(data))[trial % 4]))
        data[start : start + generator.integers(1, 9)] = generator.bytes(generator.integers(9))
        photo_path.write_bytes(data)
        try:
            photo = read_photo(photo_path)
        except UnreadableFileError as error:
            assert error.path == str(photo_path) and "Quill" not in str(error)
            error_count += 1
        else:
            assert photo.view(photo.box.square(), 16).shape == (16, 16, 3)
    assert error_count


@pytest.mark.parametrize(
    "name",
    ["plain.jpg", "progressive.jpg", "cmyk.jpg", "alpha.png", "16.png", "1.2.840.77", "lossless-jpeg.dcm", "a.jls"],
)
def test_zeroed_compressed_pixels_are_refused(name, tmp_path):
    SAVERS[name](IMAGE, tmp_path / name)
    data = bytearray((tmp_path / name).read_bytes())
    data[len(data) // 2 : len(data) // 2 + 512] = bytes(512)
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match="corrupt"):
        read_photo(tmp_path / name)


@pytest.mark.parametrize("trailer", [b"\xff\xd9", bytes(20000), bytes(20000) + b"\xff\xd9"])
@pytest.mark.parametrize("extraneous_bytes", [b"", b"\0\0\0"])
def test_half_a_jpeg_is_refused_with_any_trailer(trailer, extraneous_bytes, tmp_path):
    path = tmp_path / "a.jpg"
    IMAGE.save(path, quality=95)
    data = path.read_bytes().replace(b"\xff\xdb", extraneous_bytes + b"\xff\xdb", 1)
    path.write_bytes(data)
    assert abs(read_pixels(path) - read_pixels(IMAGE)).mean() < 1.5
    path.write_bytes(data[: len(data) // 2] + trailer)
    with pytest.raises(InputError, match="truncated"):
        read_photo(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("size_px", [9500, 60000])
@pytest.mark.parametrize("name", ["plain.jpg", "lossless.jpg", "alpha.png", "16.png", "16.tif", "rgb.dcm"])
def test_a_huge_photo_is_refused_by_its_header(name, size_px, tmp_path):
    path = tmp_path / name
    SAVERS[name](IMAGE, path)
    read_photo(path)  # imports its decoder
    data = bytearray(path.read_bytes())
    if name.endswith("jpg"):
        struct.pack_into(">HH", data, re.search(b"\xff[\xc0\xc3]", data).start() + 5, size_px, size_px)
    elif name.endswith("png"):
        struct.pack_into(">II", data, 16, size_px, size_px)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    path.write_bytes(data)
    if name.endswith("tif"):
        with tifffile.TiffFile(path, mode="r+") as tiff:
            for tag in ("ImageWidth", "ImageLength"):
                tiff.pages[0].tags[tag].overwrite(size_px)
    elif name.endswith("dcm"):
        save_dicom(IMAGE, path, Rows=size_px, Columns=size_px)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="80 megapixels"):
            read_photo(path)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_other_files_are_refused_with_their_cause(tmp_path):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "text.jpg").write_text("not found")
    IMAGE.save(tmp_path / "stack.tif", save_all=True, append_images=[IMAGE.rotate(9)])
    IMAGE.save(tmp_path / "animated.gif", save_all=True, append_images=[IMAGE.rotate(9)])
    IMAGE.save(tmp_path / "a.nef", "TIFF")
    (tmp_path / "animated.jxl").write_bytes(imagecodecs.jpegxl_encode(np.zeros((2, 9, 9, 3), np.uint8)))
    save_dicom(IMAGE, tmp_path / "animated.dcm", NumberOfFrames=2)
    causes = {"empty.jpg": "is empty", "text.jpg": "not a JPEG", "missing.jpg": "cannot be read", "a.nef": "raw"}
    causes |= {"stack.tif": "several images", "animated.gif": "animation", "animated.dcm": "2 frames"}
    causes["animated.jxl"] = "animation"
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe.jpg")
        causes["pipe.jpg"] = "not a file"
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_photo(tmp_path / name)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "a HEIC photo"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1heic", "a HEIC photo"),
        (b"PK\x03\x04" + bytes(26) + b"eye.jpg", "a zip archive"),
        (b"PK\x03\x04" + bytes(26) + b"[Content_Types].xml", "an office document"),
        (b"%PDF-1.7\n", "a PDF document"),
        (b"\0\0\0\x18ftypmp42\0\0\0\0", "a video"),
        (b"\n<!DOCTYPE html>", "a web page"),
        (b"\xff\xd8\xff\xcb\0\x0b\x08\0\x10\0\x10\x01\x01\x11\0", "kind of JPEG is not supported"),
    ],
)
def test_a_valid_file_in_an_unsupported_format_is_named(contents, cause, tmp_path):
    (tmp_path / "a.jpg").write_bytes(contents)
    with pytest.raises(UnreadableFileError, match=cause) as error:
        read_photo(tmp_path / "a.jpg")
    assert "corrupt" not in error.value.reason


@pytest.mark.parametrize("name", ["12-bit-rotated.jpg", "lossless.jpg", "a.jls"])
def test_half_of_an_uncommon_jpeg_is_refused_although_it_has_an_end_marker(name, tmp_path):
    SAVERS[name](IMAGE, tmp_path / name)
    data = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) // 2] + b"\xff\xd9")
    with pytest.raises(InputError, match="truncated"):
        read_photo(tmp_path / name)


def test_a_large_lossless_jpeg_is_not_decoded_at_a_reduced_scale(tmp_path):
    SAVERS["lossless.jpg"](IMAGE.resize((1600, 1600)), tmp_path / "a.jpg")
    photo = read_photo(tmp_path / "a.jpg")
    assert abs(photo.view(photo.box, 96) - read_pixels(IMAGE)).mean() < 1.5


@pytest.mark.parametrize("name", ["plain.jpg", "alpha.png", "16.tif", "a.jxl", "rgb.dcm"])
def test_a_two_colour_photo_is_marked(name, tmp_path):
    for gains, defects in (((1, 1, 0), (TWO_COLOUR_DEFECT,)), ((1, 1, 0.2), ()), ((0, 1, 0), ()), ((0, 0, 0), ())):
        pixels = (np.asarray(IMAGE) * gains).astype(np.uint8)
        pixels[:8] = 255  # a title bar
        SAVERS[name](Image.fromarray(pixels), tmp_path / name)
        assert read_photo(tmp_path / name).defects == defects


def test_images_and_arrays_read_as_their_files_do(tmp_path):
    SAVERS["rotated7.png"](IMAGE, tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as rotated_image:
        for source in (rotated_image, np.asarray(IMAGE), np.asarray(IMAGE) / 255, np.asarray(IMAGE).astype(int)):
            assert abs(read_pixels(source) - read_pixels(IMAGE)).max() <= 1


@pytest.mark.parametrize(
    "array", [np.zeros((3, 20, 20)), np.zeros((0, 5, 3)), np.full((9, 9, 3), np.nan), -np.ones((9, 9, 3)), None]
)
def test_other_arrays_are_refused(array):
    with pytest.raises(InputError):
        read_photo(array)
