"""Functions that save a Pillow image in each format and variant that cameras and editors produce."""

import io
from functools import partial

import cv2
import imagecodecs
import numpy as np
import pydicom
import tifffile
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

PATIENT_NAME = "Quill^Philippa"
_STORAGE_TRANSPOSES = {3: Image.Transpose.ROTATE_180, 6: Image.Transpose.ROTATE_90, 7: Image.Transpose.TRANSVERSE}


def to_high_bit_depth(image, bits):
    return np.rint(np.asarray(image) * ((2**bits - 1) / 255)).astype(np.uint16)


def save_with_orientation(image, path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    options = {} if path.suffix == ".tif" else {"quality": 95}
    image.transpose(_STORAGE_TRANSPOSES[orientation]).save(path, exif=exif, **options)


def save_dicom(image, path, photometric="RGB", syntax=uid.ExplicitVRLittleEndian, **header):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    dataset.PatientName = PATIENT_NAME
    dataset.set_pixel_data(np.asarray(image if photometric == "RGB" else image.convert("YCbCr")), photometric, 8)
    if syntax == uid.JPEGBaseline8Bit:
        frame = io.BytesIO()
        image.save(frame, "JPEG", quality=95, subsampling=1)
        dataset.PixelData = encapsulate([frame.getvalue()])
        dataset.PhotometricInterpretation = "YBR_FULL_422"
    if syntax == uid.JPEG2000Lossless:
        frame = io.BytesIO()
        image.save(frame, "JPEG2000", no_jp2=True)
        dataset.PixelData = encapsulate([frame.getvalue()])
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.update(header)
    dataset.save_as(path, enforce_file_format=True)


def save_palette_dicom(image, path):
    indexed = image.quantize()
    header = {"PixelData": indexed.tobytes(), "PhotometricInterpretation": "PALETTE COLOR", "SamplesPerPixel": 1}
    for name, values in zip(("Red", "Green", "Blue"), np.reshape(indexed.getpalette(), (-1, 3)).T, strict=True):
        header[f"{name}PaletteColorLookupTableDescriptor"] = [len(values), 0, 16]
        header[f"{name}PaletteColorLookupTableData"] = (257 * values).astype("<u2").tobytes()
    save_dicom(image, path, **header)


def save_encoded_dicom(image, path, syntax, encode, bits=8, photometric="RGB"):
    """Save `image` with `bits` per sample. `encode` turns its pixels into the frame; None leaves them uncompressed."""
    image = image.convert({"YBR_FULL": "YCbCr", "MONOCHROME1": "L", "MONOCHROME2": "L"}.get(photometric, "RGB"))
    pixels = np.asarray(image) if bits == 8 else to_high_bit_depth(image, bits)
    if photometric == "MONOCHROME1":
        pixels = 2**bits - 1 - pixels
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.OphthalmicPhotography16BitImageStorage
    dataset.PatientName = PATIENT_NAME
    dataset.set_pixel_data(pixels, photometric if pixels.ndim == 2 else "RGB", bits)
    dataset.PhotometricInterpretation = photometric
    dataset.file_meta.TransferSyntaxUID = syntax
    if encode:
        dataset.PixelData = encapsulate([bytes(encode(pixels))], fragments_per_frame=2)
    dataset.save_as(path, enforce_file_format=True)


def save_dicom_without_preamble(image, path, start):
    """Save a JPEG DICOM file from byte `start`: 128 keeps the "DICM" prefix, and 132 only the file meta group."""
    save_dicom(image, path, "YBR_FULL", uid.JPEGBaseline8Bit)
    path.write_bytes(path.read_bytes()[start:])


def save_dicom_without_file_meta(image, path, **encoding):
    save_dicom(image, path)
    pydicom.dcmwrite(path, pydicom.Dataset(dict(pydicom.dcmread(path).items())), **encoding)


def save_12_bit_jpeg(image, path):
    exif = Image.Exif()
    exif[274] = 6
    data = imagecodecs.jpeg_encode(np.rot90(to_high_bit_depth(image, 12)), 95, bitspersample=12)
    segment = b"\xff\xe1" + (len(exif.tobytes()) + 2).to_bytes(2) + exif.tobytes()
    path.write_bytes(data[:2] + segment + data[2:])


def encode_unmarked_rgb_jpeg(pixels):
    """Return a JPEG of RGB samples that nothing but the DICOM header distinguishes from YCbCr."""
    data = imagecodecs.jpeg_encode(pixels, 98, colorspace="YCbCr", outcolorspace="YCbCr", subsampling="444")
    return data[:2] + data[20:]  # without the JFIF segment


encode_lossless_jpeg = partial(imagecodecs.jpeg_encode, lossless=True)
DICOM_ENCODINGS = {
    "12-bit": (uid.ExplicitVRLittleEndian, None, 12),
    "12-bit-ybr": (uid.ImplicitVRLittleEndian, None, 12, "YBR_FULL"),
    "deflated": (uid.DeflatedExplicitVRLittleEndian, None),
    "rgb-jpeg": (uid.JPEGBaseline8Bit, encode_unmarked_rgb_jpeg),
    "jfif-declared-rgb": (uid.JPEGBaseline8Bit, partial(imagecodecs.jpeg_encode, level=95, subsampling="444")),
    "12-bit-jpeg": (uid.JPEGExtended12Bit, partial(imagecodecs.jpeg_encode, level=95, bitspersample=12), 12),
    "lossless-jpeg": (uid.JPEGLosslessSV1, encode_lossless_jpeg),
    "lossless-jpeg-ybr": (uid.JPEGLosslessSV1, encode_lossless_jpeg, 8, "YBR_FULL"),
    "12-bit-lossless-jpeg": (uid.JPEGLossless, partial(encode_lossless_jpeg, predictor=6, bitspersample=12), 12),
    "jpeg-ls": (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    "12-bit-jpeg-ls-ybr": (uid.JPEGLSNearLossless, partial(imagecodecs.jpegls_encode, level=2), 12, "YBR_FULL"),
    "12-bit-j2k": (uid.JPEG2000Lossless, partial(imagecodecs.jpeg2k_encode, bitspersample=12), 12, "YBR_RCT"),
    "htj2k": (uid.HTJ2KLossless, partial(imagecodecs.htj2k_encode, reversible=True), 8, "YBR_RCT"),
    "12-bit-htj2k": (uid.HTJ2K, partial(imagecodecs.htj2k_encode, level=0.001, bitspersample=12), 12, "YBR_ICT"),
}


def save_padded(image, path):
    image.save(path, quality=95)
    path.write_bytes(path.read_bytes()[:-2] + bytes(40) + b"\xff\xd9" + b"the camera's own trailer")


SAVERS = {
    "plain.jpg": lambda image, path: image.save(path, quality=95),
    "progressive.jpg": lambda image, path: image.save(path, quality=95, progressive=True),
    "cmyk.jpg": lambda image, path: image.convert("CMYK").save(path, quality=95),
    "padded.jpg": save_padded,
    "with preview.jpg": lambda image, path: image.save(
        path, "MPO", quality=95, save_all=True, append_images=[image.reduce(4)]
    ),
    "rotated3.jpg": lambda image, path: save_with_orientation(image, path, 3),
    "rotated6.jpg": lambda image, path: save_with_orientation(image, path, 6),
    "rotated7.png": lambda image, path: save_with_orientation(image, path, 7),
    "rotated6.tif": lambda image, path: save_with_orientation(image, path, 6),
    "rotated6.webp": lambda image, path: save_with_orientation(image, path, 6),
    "palette.png": lambda image, path: image.quantize().save(path),
    "alpha.png": lambda image, path: image.convert("RGBA").save(path),
    "16.png": lambda image, path: cv2.imwrite(str(path), to_high_bit_depth(image, 16)[..., ::-1]),
    "12.png": lambda image, path: cv2.imwrite(str(path), to_high_bit_depth(image, 12)[..., ::-1]),
    "lzw.tif": lambda image, path: image.save(path, compression="tiff_lzw"),
    "16.tif": lambda image, path: tifffile.imwrite(path, to_high_bit_depth(image, 16), byteorder=">"),
    "12-lzw.tiff": lambda image, path: tifffile.imwrite(path, to_high_bit_depth(image, 12), compression="lzw"),
    "14-planes.tif": lambda image, path: tifffile.imwrite(
        path, to_high_bit_depth(image, 14).transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    ),
    "16-rotated.tif": lambda image, path: tifffile.imwrite(
        path, np.rot90(to_high_bit_depth(image, 16)), extratags=[(274, "H", 1, 6, True)]
    ),
    "float.tif": lambda image, path: tifffile.imwrite(path, np.float32(image) / 255, photometric="rgb"),
    "a.bmp": lambda image, path: image.save(path),
    "a.webp": lambda image, path: image.save(path, quality=95),
    "a.ppm": lambda image, path: image.save(path),
    "16.ppm": lambda image, path: cv2.imwrite(str(path), to_high_bit_depth(image, 16)[..., ::-1]),
    "a.jp2": lambda image, path: image.save(path),
    "a.j2k": lambda image, path: image.save(path),
    "rgb.dcm": save_dicom,
    "IM000001": save_dicom,
    "ybr.dcm": lambda image, path: save_dicom(image, path, "YBR_FULL"),
    "rle.dcm": lambda image, path: save_dicom(image, path, syntax=uid.RLELossless),
    "j2k.dcm": lambda image, path: save_dicom(image, path, syntax=uid.JPEG2000Lossless),
    "palette.dcm": save_palette_dicom,
    "1.2.840.77": lambda image, path: save_dicom(image, path, "YBR_FULL", uid.JPEGBaseline8Bit),
    "ŒIL gauche é.v1.2.JPG": lambda image, path: image.save(path, quality=95),
    "really a png.jpg": lambda image, path: image.save(path, "PNG"),
    "really a jpeg.dat": lambda image, path: image.save(path, "JPEG", quality=95),
}
# Only the readers' tests use these, because a test of the whole pipeline on each would add nothing.
UNCOMMON_SAVERS = {
    **{
        f"{name}.dcm": lambda image, path, encoding=encoding: save_encoded_dicom(image, path, *encoding)
        for name, encoding in DICOM_ENCODINGS.items()
    },
    "no preamble": partial(save_dicom_without_preamble, start=132),
    "only the prefix.dcm": partial(save_dicom_without_preamble, start=128),
    "implicit without meta": partial(save_dicom_without_file_meta, implicit_vr=True),
    "explicit without meta": partial(save_dicom_without_file_meta, implicit_vr=False),
    "12-bit-rotated.jpg": save_12_bit_jpeg,
    "lossless.jpg": lambda image, path: path.write_bytes(encode_lossless_jpeg(np.asarray(image))),
    "a.jls": lambda image, path: path.write_bytes(imagecodecs.jpegls_encode(np.asarray(image))),
    "a.jph": lambda image, path: path.write_bytes(imagecodecs.htj2k_encode(np.asarray(image))),
    "rotated6.avif": lambda image, path: save_with_orientation(image, path, 6),
    "a.jxl": lambda image, path: path.write_bytes(imagecodecs.jpegxl_encode(np.asarray(image), distance=0.3, effort=1)),
    "12.jxl": lambda image, path: path.write_bytes(
        imagecodecs.jpegxl_encode(to_high_bit_depth(image, 12), bitspersample=12, usecontainer=True, effort=1)
    ),
    "jpeg2000.tif": lambda image, path: tifffile.imwrite(path, np.asarray(image), compression="jpeg2000"),
    "invalid exif.png": lambda image, path: image.save(path, exif=b"Exif\0\0not a TIFF header"),
}
