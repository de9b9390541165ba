import pickle

import pytest

from cupdisc.errors import UnreadableFileError
from cupdisc.photos.reading import read_photo


def test_a_file_error_keeps_its_path_and_reason_across_processes(tmp_path):
    path = tmp_path / "a: b.jpg"
    path.touch()
    with pytest.raises(UnreadableFileError) as raised:
        read_photo(path)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.path, error.reason, str(error)) == (str(path), "the file is empty", f"{path}: the file is empty")
