"""Paths and names of photos that 3D Slicer cannot stack.

Slicer's extension opens a photo with ITK's series reader, which stacks every file of the same directory whose name
differs only in a number, such as T0001.jpg and T0002.jpg.
"""

from __future__ import annotations

import hashlib
import shutil
import string
from pathlib import Path

from cupdisc.files import write_atomically

SAMPLES_DIRECTORY = ".samples"  # hidden, so that a search for photos skips it
_KEY_LENGTH = 10


def isolate_sample(photo: Path, samples_directory: Path) -> dict[str, str]:
    """Copy `photo` into a directory of its own, and return the `path` and `name` that Label reports for it.

    A client that cannot open `path` downloads the photo into its cache as `name`. That holds a key of letters, so
    that it neither differs from another photo's only in a number, nor finds an outdated download.
    """
    status = photo.stat()
    digest = hashlib.sha256(ascii((str(photo), status.st_size, status.st_mtime_ns)).encode()).digest()
    key = "".join(string.ascii_lowercase[byte % 26] for byte in digest[:_KEY_LENGTH])
    copy = samples_directory / key / photo.name
    if not copy.exists():
        with write_atomically(copy) as temporary_path:
            shutil.copyfile(photo, temporary_path)  # not a link, through which Slicer's Save would change the photo
    stem, dot, suffixes = photo.name.partition(".")
    return {"path": str(copy), "name": f"{stem}-{key}{dot}{suffixes}"}
