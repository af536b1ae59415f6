import pytest
import yaml

import ablagate


@pytest.fixture
def judge(tmp_path, monkeypatch):
    """Judges in a scratch folder. `files` are written there first."""
    monkeypatch.chdir(tmp_path)

    def judge(gate, results, files=None, /, **keys):
        for name, content in (files or {}).items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        study = {"study": "s", "arms": ["a", "b"], "confidence": "none", "gates": {"g": gate}}
        (tmp_path / "s.yaml").write_text(yaml.safe_dump(study | keys))
        return ablagate.judge("s.yaml", results)

    return judge
