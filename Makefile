PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SUITE ?= ../shared

.PHONY: demo test benchmarks

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py

test: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2

benchmarks: $(VENV)/.installed-benchmarks
	$(BIN)/python benchmarks/run.py --suite $(SUITE)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

# One known PyTorch release keeps test runs and timings comparable.
$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]" "torch==2.13.0"
	touch $@
