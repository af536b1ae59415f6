import pytest

from tests.execute.project import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return Project(tmp_path.resolve() / "my project")
