import datetime
import os
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from photo_files import encode_lossless_jpeg, save_dicom, save_encoded_dicom
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from synthetic_masks import draw_mask, draw_photo

import cupdisc
from cupdisc.errors import UnreadableFileError
from cupdisc.photos.defects import BOTH_EYES_DEFECT, TWO_COLOUR_DEFECT
from cupdisc.photos.dicom_header import read_dicom_geometry, read_dicom_identity
from cupdisc.photos.reading import read_photo

MASK = draw_mask((160, 120), (50, 45), (16, 20), (9, 8))
IMAGE = draw_photo(MASK)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.dcm"


def make_group(sequence_keyword, **attributes):
    """Return a functional groups sequence whose one group holds `attributes` in `sequence_keyword`."""
    group, item = Dataset(), Dataset()
    item.update(attributes)
    setattr(group, sequence_keyword, [item])
    return [group]


def compute_error(photo, expected_image):
    expected = read_photo(expected_image)
    assert photo.size == expected.size
    return abs(photo.view(photo.box, 96).astype(int) - expected.view(expected.box, 96)).mean()


@pytest.mark.parametrize(
    ("header", "eye", "defects"),
    [
        ({"ImageLaterality": "L", "Laterality": "R"}, "left", ()),
        ({"ImageLaterality": "", "Laterality": "R"}, "right", ()),
        ({"SharedFunctionalGroupsSequence": make_group("FrameAnatomySequence", FrameLaterality="L")}, "left", ()),
        ({"ImageLaterality": "B", "Laterality": "R"}, None, (BOTH_EYES_DEFECT,)),
        ({"Laterality": "B"}, None, (BOTH_EYES_DEFECT,)),
        ({"ImageLaterality": "U", "SamplesPerPixelUsed": 2}, None, (TWO_COLOUR_DEFECT,)),
        ({}, None, ()),
    ],
)
def test_the_header_gives_the_eye_and_the_defects(header, eye, defects, path):
    save_dicom(IMAGE, path, **header)
    photo = read_photo(path)
    assert (photo.eye, photo.defects) == (eye, defects)


SPACING_GROUP = make_group("PixelMeasuresSequence", PixelSpacing=[0.02, 0.02])


@pytest.mark.parametrize(
    ("stored_size", "header", "mm_per_pixel"),
    [
        ((160, 120), {"PixelSpacing": [0.005, 0.005]}, 0.005),
        ((160, 120), {"PixelSpacing": [0, 0], "PixelAspectRatio": [0, 1]}, None),
        ((160, 120), {"PixelSpacing": 0.005, "ImagerPixelSpacing": [0.1, 0.1]}, None),
        ((160, 120), {"SharedFunctionalGroupsSequence": SPACING_GROUP, "PixelSpacing": None}, 0.02),
        ((160, 120), {"PerFrameFunctionalGroupsSequence": SPACING_GROUP, "PixelSpacing": [1, 1]}, 0.02),
        ((160, 60), {"PixelSpacing": [0.01, 0.005], "PixelAspectRatio": [1, 1]}, 0.005),
        ((120, 120), {"PixelSpacing": [0.006, 0.008]}, 0.006),
        ((160, 60), {"PixelAspectRatio": [2, 1]}, None),
        ((160, 60), {"PixelAspectRatio": [2, 1], "PixelSpacing": [1, 1]}, None),
        ((80, 120), {"ImagerPixelSpacing": [0.1, 0.2]}, None),
    ],
)
def test_pixels_become_square_and_have_the_scale_of_the_header(stored_size, header, mm_per_pixel, path):
    save_dicom(IMAGE.resize(stored_size), path, **header)
    photo = read_photo(path)
    assert photo.mm_per_pixel == mm_per_pixel
    assert compute_error(photo, IMAGE) < 1


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_a_spacing_with_a_decimal_comma_gives_no_scale(path):
    save_dicom(IMAGE, path, PixelSpacing=["0.025", "0.025"])
    path.write_bytes(path.read_bytes().replace(b"0.025", b"0,025"))
    assert read_photo(path).mm_per_pixel is None


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("vertical", "FH")
@pytest.mark.parametrize("horizontal", "LR")
def test_patient_orientation_is_applied_to_photos_and_to_masks_of_the_stored_pixels(
    horizontal, vertical, is_transposed, path
):
    def to_stored_pixels(pixels):
        pixels = pixels[:: 1 if vertical == "F" else -1, :: 1 if horizontal == "L" else -1]
        return (pixels.swapaxes(0, 1) if is_transposed else pixels)[::2]

    directions = [vertical, horizontal] if is_transposed else [horizontal, vertical]
    stored_image = Image.fromarray(to_stored_pixels(np.asarray(IMAGE)))
    save_dicom(stored_image, path, PatientOrientation=directions, PixelAspectRatio=[2, 1])
    assert compute_error(read_photo(path), IMAGE) < 2
    assert np.mean(read_dicom_geometry(path).to_display_grid(to_stored_pixels(MASK)) != MASK) < 0.005


@pytest.mark.parametrize("directions", [None, "R", ["A", "F"], ["LP", "FA"]])
def test_other_patient_orientations_leave_the_photo_as_it_is(directions, path):
    save_dicom(IMAGE, path, PatientOrientation=directions)
    assert compute_error(read_photo(path), IMAGE) == 0


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_a_dark_12_bit_photo_keeps_its_brightness(photometric, path):
    dark_image = IMAGE.convert("L").point(lambda value: value // 5)
    save_encoded_dicom(dark_image, path, uid.JPEGLSLossless, imagecodecs.jpegls_encode, 12, photometric)
    assert compute_error(read_photo(path), dark_image) == 0


def test_a_frame_larger_than_the_limit_is_refused_although_the_header_is_small(path):
    frame = bytearray(encode_lossless_jpeg(np.asarray(IMAGE)))
    size_offset = frame.index(b"\xff\xc3") + 5
    frame[size_offset : size_offset + 4] = 2 * (20000).to_bytes(2)
    save_encoded_dicom(IMAGE, path, uid.JPEGLosslessSV1, lambda _: frame)
    with pytest.raises(UnreadableFileError, match="80 megapixels"):
        read_photo(path)


@pytest.mark.parametrize(
    ("syntax", "header", "removed_keywords", "cause"),
    [
        (uid.MPEG4HP41, {"PixelData": encapsulate([b"video."])}, (), "MPEG-4 .* is not supported"),
        ("1.2.3.4.5", {}, (), "private or unknown transfer syntax"),
        (None, {"PhotometricInterpretation": "HSV"}, (), "Photometric Interpretation is not supported"),
        (None, {"PixelAspectRatio": [100, 1]}, (), "aspect ratio of 100"),
        (None, {}, ("PixelData",), "no pixel data"),
        (None, {"SOPClassUID": uid.EncapsulatedPDFStorage}, ("PixelData", "Rows"), "Encapsulated PDF"),
    ],
)
def test_a_valid_file_that_cannot_be_used_is_not_called_corrupt(syntax, header, removed_keywords, cause, path):
    save_dicom(IMAGE, path)
    dataset = pydicom.dcmread(path)
    dataset.update(header)
    dataset.file_meta.TransferSyntaxUID = syntax or uid.ExplicitVRLittleEndian
    for keyword in removed_keywords:
        del dataset[keyword]
    dataset.save_as(path, implicit_vr=False, little_endian=True)
    with pytest.raises(UnreadableFileError, match=cause) as error:
        read_photo(path)
    assert "corrupt" not in error.value.reason


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (
            {"PatientID": "007", "Laterality": "L", "AcquisitionDateTime": "20240229101500", "StudyDate": "20240101"},
            ("007", "left", datetime.date(2024, 2, 29)),
        ),
        (
            {"PatientID": "A\\1", "AcquisitionDate": "00000000", "StudyDate": "2019.12.31", "ContentDate": "20250101"},
            ("A\\1", None, datetime.date(2019, 12, 31)),
        ),
        ({"PatientID": "", "ImageLaterality": "B"}, (None, None, None)),
    ],
)
def test_the_identity_is_read_without_the_pixels(header, expected, path):
    save_dicom(IMAGE, path, **header)
    path.write_bytes(path.read_bytes()[:2000])
    assert read_dicom_identity(path) == expected


def test_other_formats_have_no_identity_and_a_missing_file_is_an_error(path):
    with pytest.raises(UnreadableFileError, match="cannot be read"):
        read_dicom_identity(path)
    IMAGE.save(path, "JPEG")
    assert read_dicom_identity(path) is None


@pytest.mark.skipif("CUPDISC_TEST_DATA" not in os.environ, reason="needs real photos")
@pytest.mark.parametrize(
    "name", ["nested_spacing", "non_square_pixels", "mirrored_orientation", "lossless_jpeg", "jpeg_ls", "no_preamble"]
)
def test_real_dicom_files_give_the_measures_of_their_jpeg(name):
    directory = Path(os.environ["CUPDISC_TEST_DATA"], "hard_cases")
    result, expected = cupdisc.segment(directory / f"{name}.dcm"), cupdisc.segment(directory / "reference.jpg")
    assert (result.status, result.eye) == ("ok", expected.eye)
    assert result.vcdr == pytest.approx(expected.vcdr, abs=0.03)
    rims = [(item.rim_nasal_px, item.rim_temporal_px) for item in (result, expected)]
    assert rims[0] == pytest.approx(rims[1], abs=1.5)
    assert result.mm_per_pixel == (0.023 if name == "nested_spacing" else None)
