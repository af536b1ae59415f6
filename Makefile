# Each target sets up .venv first. constraints.txt pins the torch release that is tested.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: starter test lint

starter: .venv/torch.installed
	test -d build/starter || $(BIN)/ablagate init build/starter
	$(BIN)/ablagate run build/starter/gates/starter.yaml

test: .venv/dev.installed
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=. $(BIN)/lint-imports

.venv/%.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[$*]'
	touch $@
