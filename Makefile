# Each target sets up what it needs in .venv. Choose the interpreter with PYTHON=python3.15.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/.installed
	@$(BIN)/python -m raphson demo

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# These two variables would hold OpenBLAS to kernels slower than the processor's own.
TIMED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m
bench: $(VENV)/.installed-bench
	$(TIMED) benchmarks
	$(TIMED) benchmarks.checks
	$(TIMED) benchmarks.compiling
	$(TIMED) benchmarks.survey
	$(TIMED) benchmarks.scaling
	$(TIMED) benchmarks.optimisers
	$(TIMED) benchmarks.inference
	$(TIMED) benchmarks.selection
	$(TIMED) benchmarks.stochastic
	$(TIMED) benchmarks.online
	$(TIMED) benchmarks.svm
	$(TIMED) benchmarks.networks
	$(TIMED) benchmarks.words
	$(TIMED) benchmarks.streaming
	$(TIMED) benchmarks.cluster

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "raphson needs Python 3.14 or later. Name one, as in: make demo PYTHON=python3.14")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	@echo "Installing raphson in $(VENV). The first time takes a minute or so."
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
