PYTHON ?= python3
BIN := .venv/bin

# With no GPU, torch goes in first at a fixed version, so that pip takes a CPU build where it has
# one and not the newest CUDA build (several GB). TORCH may also name an index or a wheel.
TORCH ?= $(shell nvidia-smi -L >/dev/null 2>&1 || echo torch==2.13.0)

QUESTION ?= A book has 180 pages. A student reads a third of it on Monday, and a quarter of the rest on Tuesday. How many pages are left?
OPTIONS ?= --k 10
export QUESTION

.PHONY: demo test lint

demo: .venv/local.stamp
	$(BIN)/coficot run examples/messages.csv --config examples/messages.toml --out runs/demo/messages.csv
	$(BIN)/coficot solve "$$QUESTION" $(OPTIONS)

# Two workers with a thread each: the tests' models are too small to gain from more.
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/local.stamp: pyproject.toml | $(BIN)/pip
	$(if $(TORCH),$(BIN)/pip show --quiet torch 2>/dev/null || $(BIN)/pip install --quiet $(TORCH))
	$(BIN)/pip install --quiet --editable ".[local]"
	touch $@

.venv/dev.stamp: .venv/local.stamp
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
