"""Studies as pytest tests. A suite that names none imports nothing beyond this file."""

from __future__ import annotations

import glob
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from ablagate.workflows.check import Checker

_EXPECTED = pytest.StashKey[dict[Path, str]]()
_CHECKER: pytest.StashKey[Checker] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    meaning = "A study or a glob of them, and its expected outcome (advance unless given)."
    parser.addini("ablagate_studies", f"Lines of STUDY [= OUTCOME]. {meaning}", type="linelist")
    parser.addini("ablagate_accept", "Studies whose amended terms are accepted.", type="paths")
    group = parser.getgroup("ablagate")
    group.addoption("--ablagate", action="append", metavar="STUDY[=OUTCOME]", help=meaning)
    group.addoption("--ablagate-run", action="store_true", help="Run each study before its check.")
    group.addoption(
        "--ablagate-allow-amended", action="store_true", help="Accept an advance on amended terms."
    )


def pytest_configure(config: pytest.Config) -> None:
    listed = _studies(config.getini("ablagate_studies"), config.rootpath)
    named = _studies(config.getoption("ablagate") or [], config.invocation_params.dir)
    config.stash[_EXPECTED] = listed | named
    if listed or named:
        config.addinivalue_line("markers", "ablagate: asserts the verdict of a study")
        # Studies seldom lie under `testpaths`, and a check that is not collected would pass.
        whole_suite = config.args_source is not pytest.Config.ArgsSource.ARGS
        config.args += [str(path) for path in (listed | named if whole_suite else named)]


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> StudyFile | None:
    expected = parent.config.stash[_EXPECTED]
    if expected and file_path.resolve() in expected:
        return StudyFile.from_parent(parent, path=file_path)
    return None


def _studies(lines: list[str], base: Path) -> dict[Path, str]:
    expected: dict[Path, str] = {}
    for line in lines:
        pattern, _, outcome = (part.strip() for part in line.partition("="))
        if not (paths := sorted(glob.glob(pattern, root_dir=base, recursive=True))):
            raise pytest.UsageError(f"ablagate: no study matches {pattern} in {base}")
        expected |= {(base / path).resolve(): outcome or "advance" for path in paths}
    return expected


class StudyFile(pytest.File):
    def collect(self) -> Iterator[StudyTest]:
        test = StudyTest.from_parent(self, name=self.config.stash[_EXPECTED][self.path.resolve()])
        test.add_marker("ablagate")
        yield test


class StudyTest(pytest.Item):
    """Named for the outcome that it expects."""

    def runtest(self) -> None:
        import ablagate
        from ablagate.report import render
        from ablagate.workflows.check import Checker

        fresh = self.config.getoption("ablagate_run")
        if fresh and (verdict := ablagate.run(self.path)).source == "preflight":
            pytest.fail(render(verdict, "text"), pytrace=False)
        if fresh or _CHECKER not in self.config.stash:
            allowed = self.config.getoption("ablagate_allow_amended")
            allowed = allowed or self.config.getini("ablagate_accept")
            self.config.stash[_CHECKER] = Checker(allow_amended=allowed)
        result = self.config.stash[_CHECKER].check(self.path, self.name)
        if not result.passed:
            report = f"\n\n{render(result.verdict, 'text')}" if result.verdict else ""
            pytest.fail(result.message + report, pytrace=False)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        from ablagate.errors import AblagateError

        if isinstance(excinfo.value, AblagateError):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name} is expected to {self.name}"
