PYTHON ?= python3
VENV ?= .venv
PYTEST_ARGS ?=
BIN := $(VENV)/bin

.PHONY: site test lint pytest test-install test-site test-slurm

site: $(VENV)/bench,site.installed
	@"$(BIN)/gpukit" site --benchmark

test: lint pytest

lint: $(VENV)/dev.installed
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache --no-logo

# The tests marked nvcc compile every kernel.
pytest: $(VENV)/dev.installed
	"$(BIN)/python" -m pytest -n auto --dist worksteal $(PYTEST_ARGS)

test-site: $(VENV)/dev.installed
	"$(BIN)/python" -m pytest -n 2 -m browser tests/site $(PYTEST_ARGS)

test-install: $(VENV)/dev.installed
	"$(BIN)/python" -m pytest -m install tests/test_install.py $(PYTEST_ARGS)

test-slurm: $(VENV)/dev.installed
	"$(BIN)/python" -m tools.with_slurm -m pytest -p no:cacheprovider -m slurm tests/snapshot $(PYTEST_ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "gpukit needs Python 3.11 or later; set PYTHON")'
	$(PYTHON) -m venv "$(VENV)"

# The stem names the extras. With a GPU and a toolkit, the second step adds those that need them.
$(VENV)/%.installed: setup.cfg pyproject.toml | $(BIN)/pip
	"$(BIN)/python" -m pip install --quiet --editable ".[$*]"
	"$(BIN)/python" -m tools.install_gpu_packages ".[cuda]"
	touch "$@"
