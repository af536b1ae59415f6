import functools
import shutil
import sys
from dataclasses import dataclass

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _scratch_environment(tmp_path_factory):
    """No test signs with the developer's key, or writes to the summary of the CI job."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ABLAGATE_KEY", str(tmp_path_factory.mktemp("keys") / "id_ed25519"))
        patch.delenv("GITHUB_STEP_SUMMARY", raising=False)
        yield


@dataclass
class Ended:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys):
    """Calls the command line in this process."""
    from ablagate.cli import main

    def call(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["ablagate", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Ended(ended.value.code or 0, *capsys.readouterr())

    return call


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """An empty project, which is also the working directory."""
    from tests.lab import Lab

    lab = Lab(tmp_path / "lab").create()
    monkeypatch.chdir(lab.root)
    return lab


@pytest.fixture(scope="session")
def _decided_labs(tmp_path_factory):
    from tests.lab import Lab

    @functools.cache
    def decided(variant):
        lab = Lab(tmp_path_factory.mktemp(variant) / "lab").create()
        lab.run(variant)
        return lab.root

    return decided


@pytest.fixture
def closed(lab, _decided_labs):
    """A project whose one mechanism, `gating`, has closed."""
    shutil.copytree(_decided_labs("weak"), lab.root, dirs_exist_ok=True)
    return lab


@pytest.fixture
def advanced(lab, _decided_labs):
    """A project whose one mechanism, `gating`, has advanced."""
    shutil.copytree(_decided_labs("strong"), lab.root, dirs_exist_ok=True)
    return lab


def pytest_collection_modifyitems(items):
    """The longest test begins first, so that no worker is left to wait for it."""
    items.sort(key=lambda item: "test_the_tutorial" not in item.name)
