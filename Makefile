PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
# Compiling every installed module takes minutes, so Python compiles only those that are imported, and keeps them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint docs bench

demo: .venv/core
	$(BIN)/wavefeed demo

test: .venv/test
	$(PYTEST)

quick: .venv/test
	$(PYTEST) -m "not slow"

lint: .venv/test .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs
	$(BIN)/mkdocs build

bench: .venv/test .venv/bench
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --no-deps audiomentations # It pins an older soxr.
	-$(BIN)/python -m pip install --quiet --no-deps nvidia-dali-cuda120==2.4.0 astunparse gast makefun nvtx optree # Older pins too.
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/test .venv/lint .venv/docs .venv/bench: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$(@F)]"
	touch $@
