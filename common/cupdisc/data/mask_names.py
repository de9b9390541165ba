"""What the name and the directories of a mask file say: its photo, its structure and its grader."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable
from pathlib import Path
from typing import NamedTuple

from cupdisc.data.columns import normalize_name

# What may follow a photo's name in a mask's: `a_mask`, `a_ODsegSoftmap`, `a-1-Cup-T`, `a-Disc-Avg`, `a_cup_exp2`.
_MASK_SUFFIX = re.compile(
    r"(?P<stem>.+?)[-_ .](?:(?:(?P<disc>dis[ck]|od|rim)|(?P<cup>cup|oc))"
    r"(?:[-_ ]?(?:segsoftmap|mask|seg|contour|t|avg))?|mask|seg|segmentation|label|gt)"
    r"(?:[-_ ]?(?P<grader>exp(?:ert)?|grader|rater|reader)[-_ ]?(?P<grader_number>\d+))?"
)
_DIRECTORY_WORDS = {
    "mask": {"mask", "label", "gt", "annotation", "segmentation", "seg", "groundtruth", "ground", "truth"},
    "photo": {"image", "img", "photo", "fundus", "picture", "fundusimages"},
    "disc": {"disc", "disk", "od", "rim"},
    "cup": {"cup", "oc"},
}
_ROLE_WORDS = set().union(*_DIRECTORY_WORDS.values(), {"optic"})
_FILE_FORMAT_WORDS = {"json", "xml", "coco", "instances", "default"}  # a COCO or CVAT file counts as a directory


class MaskName(NamedTuple):
    """The normalised `stem` of a mask's photo, the mask's `role` ("mask", "disc" or "cup"), and its `grader` or ""."""

    stem: str
    role: str
    grader: str


def parse_mask_name(path: Path, directories: Iterable[str], photo_stems: Container[str] = ()) -> MaskName:
    """Parse a mask's name.

    Args:
        path: the mask.
        directories: those of its directories that may give the role, outermost first.
        photo_stems: a name among these has no suffix, even if it ends like one.
    """
    stem = get_normalized_stem(path)
    match = None if stem in photo_stems else _MASK_SUFFIX.fullmatch(stem)
    roles = [role for directory in directories if (role := _get_structure(_get_word_set(directory)))]
    roles += [role for role in ("disc", "cup") if match and match[role]]
    grader = ""
    if match and match["grader"]:
        grader = ("expert" if match["grader"] == "exp" else match["grader"]) + match["grader_number"]
    return MaskName(match["stem"] if match else stem, roles[-1] if roles else "mask", grader)


def get_normalized_stem(path: Path) -> str:
    """Return the normalised file name of `path` without its extension."""
    return Path(normalize_name(path.name).removesuffix(".gz")).stem


def has_mask_suffix(path: Path) -> bool:
    """Return whether the file name has a mask suffix; a bare `_OD` is none, since it also means the right eye."""
    stem = get_normalized_stem(path)
    return bool(_MASK_SUFFIX.fullmatch(stem)) and not re.search(r"[-_ .]od$", stem)


def is_mask_path(relative_path: Path) -> bool:
    """Return whether the nearest directory with a role word, or else the file name, identifies a mask."""
    for directory in reversed(relative_path.parent.parts):
        words = _get_word_set(directory)
        if words & _DIRECTORY_WORDS["mask"] or (words <= _ROLE_WORDS and _get_structure(words) and words != {"od"}):
            return True
        if words & _DIRECTORY_WORDS["photo"]:
            break
    return has_mask_suffix(relative_path)


def is_descriptive_name(directory: str) -> bool:
    """Return whether a directory name has more than role words such as "images" or "masks"."""
    words = _get_word_set(directory)
    return not words or not words <= _ROLE_WORDS


def list_descriptive_words(directories: Iterable[str]) -> list[str]:
    """Return the words of `directories`, without role words such as "masks" or "disc"."""
    return [word for word in _split_words(" ".join(directories)) if word not in _ROLE_WORDS | _FILE_FORMAT_WORDS]


def _get_word_set(directory: str) -> set[str]:
    return set(_split_words(directory))


def _get_structure(words: set[str]) -> str | None:
    """Return "disc" or "cup" if `words` name exactly one of them."""
    structures = [role for role in ("disc", "cup") if words & _DIRECTORY_WORDS[role]]
    return structures[0] if len(structures) == 1 else None


def _split_words(directory_name: str) -> list[str]:
    words = re.findall(r"[^\W_]+", normalize_name(directory_name))
    return [word[:-1] if word.endswith("s") and word[:-1] in _ROLE_WORDS else word for word in words]
