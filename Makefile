PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test quick lint docs bench gpu-check

demo: .venv/.installed  ## a check on the diabetes table
	$(BIN)/uqhole check diabetes

test: .venv/.installed
	$(BIN)/python -m compileall -q uqhole  # once, for the many processes that the tests start
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2

quick: .venv/.installed  ## all but the tests in tests/slow.txt
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 -m "not slow"

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed  ## the manual, as site/index.html
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

bench: .venv/.installed  ## options go in ARGS, as in: make bench ARGS="--device cuda"
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks $(ARGS)

gpu-check: .venv/.installed  ## every method on the GPU, against the CPU; ARGS="--device cpu" rehearses it
	$(BIN)/python -m benchmarks.gpu_check $(ARGS)

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
