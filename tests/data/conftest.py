import pytest
from prepare_workspace import Workspace


@pytest.fixture
def workspace(tmp_path, capsys):
    return Workspace(tmp_path, capsys)
