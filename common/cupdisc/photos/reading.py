"""Read a photo from a file, a Pillow image or an array. This is the only entry point for decoding photos."""

from __future__ import annotations

import io
import os
import re
import stat
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from cupdisc.errors import InputError, UnreadableFileError
from cupdisc.photos.formats import HEADER_BYTES, RAW_SUFFIXES, describe_unsupported_format, detect_format, is_nifti_path
from cupdisc.photos.jpeg import check_jpeg, read_exif, read_frame_header, read_jpeg
from cupdisc.photos.photo import Photo
from cupdisc.photos.pixels import ANIMATION_MESSAGE, MAX_PIXELS, TOO_LARGE_MESSAGE, check_image_size, create_photo

_MAX_FILE_BYTES = 8 * MAX_PIXELS  # four channels of 16 bits, uncompressed
_PNG_BIT_DEPTH_OFFSET = 24
_FORMAT_NAMES = "JPEG, PNG, TIFF, BMP, WebP, AVIF, GIF, PPM, JPEG 2000, JPEG XL or DICOM"
# How Pillow, tifffile and imagecodecs word an error about a valid file.
_UNSUPPORTED_MESSAGE = re.compile(r"unsupported|not supported|not implemented|too large|too much", re.IGNORECASE)


def read_photo(source: str | os.PathLike[str] | Image.Image | np.ndarray) -> Photo:
    """Read a photo of any supported format and depth.

    Args:
        source: A path, a Pillow image, or an H×W×3 RGB array (H×W for grey; floats may range from 0 to 1).

    Raises:
        UnreadableFileError: The file or Pillow image is missing, corrupt, too large or not a photo.
        InputError: The array has an unsupported shape, dtype or range.
    """
    if not isinstance(source, str | os.PathLike | Image.Image):
        return create_photo(np.asarray(source))
    try:
        return _convert_pillow_image(source) if isinstance(source, Image.Image) else _read_file(Path(source))
    except MemoryError:
        raise
    except Exception as error:  # decoders raise all kinds of errors on corrupt data
        name = "the Pillow image" if isinstance(source, Image.Image) else os.fspath(source)
        raise UnreadableFileError(name, _describe_error(error)) from error


def _describe_error(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
        return f"the photo is {TOO_LARGE_MESSAGE}"
    if isinstance(error, UnidentifiedImageError):
        return "the file's header is truncated or corrupt"
    if isinstance(error, OSError) and error.strerror:
        return f"the file cannot be read ({error.strerror})"
    if isinstance(error, NotImplementedError) or _UNSUPPORTED_MESSAGE.search(str(error)):
        return f"this variant of the format is not supported ({error}); export the photo as JPEG, PNG or TIFF"
    return f"the file is truncated or corrupt ({error})"


def _read_file(path: Path) -> Photo:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError("not a file")
    if not status.st_size:
        raise InputError("the file is empty")
    if status.st_size > _MAX_FILE_BYTES:
        raise InputError(f"the file is larger than the limit of {_MAX_FILE_BYTES // 10**6} MB")
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
        file.seek(0)
        image_format = detect_format(header)
        # Read as TIFF, a raw file would decode to its thumbnail.
        if path.suffix.lower() in RAW_SUFFIXES and image_format in ("TIFF", None):
            raise InputError("camera raw files are not read; export the photo as TIFF or JPEG")
        if image_format is None and is_nifti_path(path):
            from cupdisc.photos.nifti_photo import read_nifti_photo

            return read_nifti_photo(path)
        if image_format is None:
            description = describe_unsupported_format(header)
            raise InputError(f"the file is {description}" if description else f"not a {_FORMAT_NAMES} file")
        return _decode_file(file, image_format, header)


def _decode_file(file: BinaryIO, image_format: str, header: bytes) -> Photo:
    if image_format == "DICOM":
        from cupdisc.photos.dicom import read_dicom

        return read_dicom(file)
    if image_format == "TIFF":
        from cupdisc.photos.tiff import read_tiff

        return read_tiff(file) or _convert_pillow_image(Image.open(file, formats=[image_format]))
    if image_format == "JPEG":
        return _decode_jpeg(_read_all_bytes(file))
    if image_format in ("JPEG2000", "JPEGXL"):
        return _decode_codestream(_read_all_bytes(file))
    image = Image.open(file, formats=[image_format])
    check_image_size(*image.size)
    if image_format == "PNG":
        image.verify()  # decoding alone skips the checksums
        image = Image.open(file, formats=[image_format])
    if image_format == "PPM" or (image_format == "PNG" and header[_PNG_BIT_DEPTH_OFFSET] == 16):
        # OpenCV keeps all 16 bits of colour.
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
        pixels = cv2.imdecode(np.frombuffer(_read_all_bytes(file), np.uint8), flags)
        if pixels is None:
            raise InputError("the file is truncated or corrupt")
        return create_photo(pixels[..., ::-1])
    if getattr(image, "is_animated", False):
        raise InputError(ANIMATION_MESSAGE)
    return _convert_pillow_image(image)


def _decode_jpeg(data: bytes) -> Photo:
    if not read_frame_header(data).is_common:
        exif_holder = Image.Image()  # Pillow cannot open these files, but it can parse their EXIF block
        exif_holder.info["exif"] = read_exif(data)
        return _decode_codestream(data, _get_orientation(exif_holder))
    image = Image.open(io.BytesIO(data), formats=["JPEG"])
    check_image_size(*image.size)
    if image.mode == "CMYK":
        check_jpeg(data)
    elif photo := read_jpeg(data, image.size, _get_orientation(image)):
        return photo
    return _convert_pillow_image(image)


def _decode_codestream(data: bytes, orientation: int = 1) -> Photo:
    from cupdisc.photos.codestreams import decode_codestream

    frame = decode_codestream(data)
    return create_photo(frame.pixels, frame.bit_depth, orientation)


def _read_all_bytes(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.read()


def _convert_pillow_image(image: Image.Image) -> Photo:
    check_image_size(*image.size)
    image.load()  # applies a TIFF's orientation and removes the tag, so it must come first
    orientation = _get_orientation(image)
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile", b""))[16:20] == b"CMYK":
        from PIL import ImageCms

        srgb = ImageCms.createProfile("sRGB")
        image = ImageCms.buildTransform(io.BytesIO(profile), srgb, "CMYK", "RGB").apply(image)
    elif image.mode == "P":
        image = image.convert("RGBA")
    elif not image.mode.startswith(("RGB", "I", "F")):
        image = image.convert("RGB")
    return create_photo(np.asarray(image), orientation=orientation)


def _get_orientation(image: Image.Image) -> int:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except SyntaxError:  # an invalid EXIF block, which viewers ignore too
        return 1


def read_checked_photo(path: str | Path) -> Photo:
    """Read a photo as `read_photo` does, and sample it once so that a deferred decoding error is raised now."""
    photo = read_photo(path)
    photo.view(photo.box, 16)
    return photo
