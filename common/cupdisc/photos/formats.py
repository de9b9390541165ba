"""Detect file formats. A photo's is detected from its signature bytes, since suffixes are often wrong."""

from __future__ import annotations

import re
import stat
from pathlib import Path

HEADER_BYTES = 132
RAW_SUFFIXES = frozenset({".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"})
# Some of these cannot be read. They are listed so that such a photo gets a row which says so.
PHOTO_SUFFIXES = RAW_SUFFIXES | {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".ppm", ".pgm", ".pnm"),
    *(".jp2", ".j2k", ".j2c", ".jpf", ".jpx", ".dcm", ".dicom", ".avif", ".heic", ".heif", ".jxl"),
    *(".jls", ".jph", ".jhc"),
}
# Without a preamble, DICOM starts with an element of group 2 or 8.
_FIRST_DICOM_ELEMENTS = (
    rb"[\x02\x08]\0[\0-\x20]\0(CS|DA|OB|TM|UI|UL)",  # explicit VR
    rb"\0\x08\0[\0-\x20](CS|DA|TM|UI|UL)",  # explicit VR, big-endian
    rb"[\x02\x08]\0\0\0\x04\0\0\0.{4}[\x02\x08]\0[\x01-\x20]\0",  # implicit VR: a group length, then a tag
    rb"\x08\0[\x05-\x20]\0(\0{4}\x08\0|[\x02-\x80]\0\0\0[A-Z\d\\])",  # implicit VR: an empty or a text value
)
_SIGNATURES = {
    "DICOM": rb".{128}DICM|(DICM)?(%b)" % b"|".join(_FIRST_DICOM_ELEMENTS),  # first: its preamble may be a TIFF header
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "WEBP": rb"RIFF.{4}WEBP",
    "GIF": rb"GIF8[79]a",
    "PPM": rb"P[2356]\s+[#\d]",
    "JPEG2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "JPEGXL": rb"\0\0\0\x0cJXL \r\n|\xff\x0a",
    "AVIF": rb".{4}ftyp(.{4}){0,8}avi[fs]",
}
_EXPORT_ADVICE = "export the photos as JPEG, PNG or TIFF"
_HEIC_SIGNATURE = rb".{4}ftyp(hei[cmsx]|hev[cmsx]|m[is]f1)"
_UNSUPPORTED_SIGNATURES = {
    _HEIC_SIGNATURE: f"a HEIC photo, which is not supported; {_EXPORT_ADVICE}",
    rb"%PDF-": f"a PDF document, not a photo; {_EXPORT_ADVICE}",
    rb"PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|xl/|word/|ppt/|mimetype)": "an office document, not a photo",
    rb"PK(\x03\x04|\x05\x06)": "a zip archive, not a photo; extract it first",
    rb"7z\xbc\xaf": "a 7z archive, not a photo; extract it first",
    rb"Rar!": "a RAR archive, not a photo; extract it first",
    rb"\x1f\x8b\x08": "a gzip-compressed file, not a photo",
    rb".{4}ftyp(isom|iso2|mp4|qt  |M4V |avc1)|RIFF.{4}AVI |\x1a\x45\xdf\xa3": f"a video; {_EXPORT_ADVICE}",
    rb"NRRD000": "an NRRD volume, which is not supported; save the photo as PNG or .nii.gz",
    rb"8BPS": f"a Photoshop document; {_EXPORT_ADVICE}",
    rb"II\xbc": f"a JPEG XR image, which is not supported; {_EXPORT_ADVICE}",
    rb"CMDb": f"a Heidelberg E2E file; {_EXPORT_ADVICE}",
    rb"FOCT": f"a Topcon FDA or FDS file; {_EXPORT_ADVICE}",
    rb"(?i)\s*<(!doctype html|html)": "a web page, not a photo; download the photo again",
}


def detect_format(header: bytes) -> str | None:
    """Return the format (Pillow's name, "JPEGXL" or "DICOM") of a file's first `HEADER_BYTES` bytes, or None."""
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, header, re.DOTALL)), None)


def detect_file_format(path: Path) -> str | None:
    """Return the format of the file `path` as `detect_format` does, or raise OSError."""
    return detect_format(read_header(path))


def read_header(path: Path) -> bytes:
    """Return the first `HEADER_BYTES` bytes of `path`, none if it is a pipe or a device, or raise OSError."""
    if not stat.S_ISREG(path.stat().st_mode):
        return b""
    with path.open("rb") as file:
        return file.read(HEADER_BYTES)


def has_photo_signature(header: bytes) -> bool:
    """Return whether a file that starts with `header` is a photo, even if its format is not supported."""
    return bool(detect_format(header) or re.match(_HEIC_SIGNATURE, header, re.DOTALL))


def describe_unsupported_format(header: bytes) -> str | None:
    """Return what a file that starts with `header` is, with advice, if it is a well-known format that is not read."""
    return next(
        (text for signature, text in _UNSUPPORTED_SIGNATURES.items() if re.match(signature, header, re.DOTALL)), None
    )


def is_nifti_path(path: str | Path) -> bool:
    """Return whether `path` has a NIfTI suffix."""
    return str(path).lower().endswith((".nii", ".nii.gz"))


def is_volume_path(path: str | Path) -> bool:
    """Return whether `path` has a NIfTI or NRRD suffix."""
    return is_nifti_path(path) or str(path).lower().endswith(".nrrd")
