import os
import subprocess
import sys


def pytest_in(lab, *arguments):
    command = [sys.executable, "-m", "pytest", "-p", "ablagate.pytest_plugin", "-rA", *arguments]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=lab.root, env=environment, capture_output=True, text=True)


def test_listed_studies_are_collected_beside_testpaths(closed):
    closed.study("sparse", file="unrun", study="unrun")
    closed.write("tests/test_own.py", "def test_own():\n    assert True\n")
    studies = "\n  gates/*.yaml\n  gates/study.yaml = close"
    closed.write("pytest.ini", f"[pytest]\ntestpaths = tests\nablagate_studies ={studies}\n")
    printed = pytest_in(closed).stdout
    assert "PASSED gates/study.yaml::close" in printed
    assert "FAILED gates/unrun.yaml::advance" in printed
    assert "1 failed, 2 passed" in printed
    assert "1 passed" in pytest_in(closed, "tests").stdout
    assert "3 passed" in pytest_in(closed, "--ablagate-run").stdout


def test_a_study_that_is_not_there_fails_the_suite(lab):
    ended = pytest_in(lab, "--ablagate", "gates/typo.yaml=close")
    assert ended.returncode == 4
    assert "no study matches gates/typo.yaml" in ended.stderr


def test_a_suite_without_studies_imports_only_the_plugin(lab):
    loaded = "{name for name in sys.modules if name.startswith('ablagate.')}"
    expected = {"ablagate._version", "ablagate.pytest_plugin"}
    lab.write("test_own.py", f"import sys\ndef test_own():\n    assert {loaded} == {expected}\n")
    assert "1 passed" in pytest_in(lab).stdout
