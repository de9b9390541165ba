import pytest

from cupdisc.errors import InputError
from cupdisc.photos.discovery import describe_skipped_files, find_common_directory, find_photos, is_photo

DICOM = bytes(128) + b"DICM"


def create_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def find_relative_paths(root):
    skipped = []
    photos = [path.relative_to(root).as_posix() for path in find_photos([root], lambda path, _: skipped.append(path))]
    return photos, {path.relative_to(root).as_posix() for path in skipped}


def test_photos_are_found_by_name_or_content_and_the_rest_is_reported(tmp_path):
    photos = {".b.jpg": b"", "A.JPG": b"", "IM01": DICOM, "phone.heic": b"", "x.jpg/y/a.bak": b"\xff\xd8\xff\xe0"}
    other_files = {
        ".DS_Store": b"\0",
        "._a.jpg": b"\0",
        "Thumbs.db": b"\xd0\xcf",
        "bmi.csv": b"BMI,age",
        "DICOMDIR": DICOM,
    }
    create_files(tmp_path, photos | other_files | {".thumbnails/a.png": b""})
    assert find_relative_paths(tmp_path) == (list(photos), {*other_files, ".thumbnails"})


def test_archives_and_documents_are_named_and_photos_without_a_suffix_are_found(tmp_path):
    photos = {
        "IM02": b"\x02\0\0\0UL\x04\0",
        "IM03": b"\x08\0\x05\0\x0a\0\0\0ISO_IR 100",
        "phone": b"\0\0\0\x18ftypheic",
    }
    other_files = {"a.zip": b"PK\x03\x04", "b.pdf": b"%PDF-1.4", "integers.bin": b"\x08\0\0\0\x04\0\0\0" + bytes(9)}
    create_files(tmp_path, photos | other_files)
    assert find_relative_paths(tmp_path) == (list(photos), set(other_files))
    _, archive, _, document, _ = describe_skipped_files([tmp_path], is_photo).split("; ")
    assert archive.startswith("a.zip is a zip archive")
    assert document.startswith("b.pdf is a PDF document")


def test_only_results_directories_hide_their_masks(tmp_path):
    create_files(
        tmp_path, dict.fromkeys(["masks/a.png", "r/.cupdisc/lock", "r/masks/a.png", "r/run.json", "r/b.jpg"], b"")
    )
    assert find_relative_paths(tmp_path) == (["masks/a.png", "r/b.jpg"], set())


def test_links_are_followed_and_cycles_are_skipped(tmp_path):
    create_files(tmp_path, {"in/x/a.jpg": b"", "elsewhere/b.jpg": b""})
    links = {"in/x/back": "in", "in/up": ".", "in/more": "elsewhere", "elsewhere/home": "in", "in/gone.jpg": "gone"}
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert find_relative_paths(tmp_path / "in") == (
        ["gone.jpg", "more/b.jpg", "x/a.jpg"],
        {"x/back", "up", "more/home"},
    )


def test_names_are_relative_to_the_common_directory(tmp_path):
    create_files(tmp_path, {"p/x/a.jpg": b"", "p/y/a.jpg": b""})
    assert (
        find_common_directory([tmp_path / "p/x"]) == find_common_directory([tmp_path / "p/x/a.jpg"]) == tmp_path / "p/x"
    )
    assert find_common_directory([tmp_path / "p/x", tmp_path / "p/x/../y/a.jpg"]) == tmp_path / "p"
    with pytest.raises(InputError, match="typo: no such"):
        find_common_directory([tmp_path / "typo"])
