PYTHON ?= python3
VENV ?= .venv
TORCH ?= torch==2.13.0
BIN := $(VENV)/bin

# Installs skip compiling, so Python must keep what it compiles on first use.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-minimum lint docs install install-dev

demo: $(VENV)/.installed
	$(BIN)/eddycast demo -o demo $(ARGS)

test: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

test-slow: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -m slow $(ARGS)

# The same tests, in an environment with the lowest versions that pyproject.toml allows, and TORCH.
test-minimum:
	$(PYTHON) -m venv $(VENV)-minimum
	$(PYTHON) tests/minimum.py > $(VENV)-minimum/constraints.txt
	PIP_CONSTRAINT=$(abspath $(VENV))-minimum/constraints.txt \
		$(MAKE) test VENV=$(VENV)-minimum

docs: $(VENV)/.installed-dev
	$(BIN)/mkdocs build

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed

install-dev: $(VENV)/.installed-dev

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile "$(TORCH)"
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch $@
