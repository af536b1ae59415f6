# Each target sets up .venv first. constraints.txt pins the torch release that is tested.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: starter test test-gpu test-torch lint

starter: .venv/torch.installed
	test -d build/starter || $(BIN)/ablagate init build/starter
	$(BIN)/ablagate run build/starter/gates/starter.yaml

test: .venv/dev.installed
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

# What only a GPU runs, and the cost of observing it. Fails without one.
test-gpu: .venv/dev.installed
	$(BIN)/python -c "import torch; torch.zeros(1, device='cuda')"
	$(BIN)/pytest tests/observe/test_gpu.py
	$(BIN)/python benchmarks/overhead.py --gpu

# The observation tests on other releases of torch, from conda-forge. Needs micromamba.
TORCH_RELEASES ?= 2.6 2.9 2.11
test-torch: .venv/dev.installed
	set -e; for release in $(TORCH_RELEASES); do \
	  prefix=build/torch-$$release; \
	  test -d $$prefix || micromamba create -q -y -p ./$$prefix -c conda-forge \
	    python=3.11 pip pytorch-cpu=$$release; \
	  $$prefix/bin/python -m pip install --quiet -e . pytest hypothesis; \
	  $$prefix/bin/python -m pytest tests/observe --ignore tests/observe/test_scripts.py; \
	done
	$(BIN)/pytest tests/observe

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=. $(BIN)/lint-imports

.venv/%.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[$*]'
	touch $@
