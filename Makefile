# Each target makes the environment that it needs, in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo examples test lint bench
.PRECIOUS: $(VENV)/.has-%

demo: $(VENV)/.installed
	$(BIN)/python examples/adult.py

examples: $(VENV)/.has-test
	$(BIN)/python examples/adult_study.py

test: $(VENV)/.has-test
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks.forests $(ARGS)

bench-%: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks.$* $(ARGS)

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable ".[all]" --group $*
	touch $@
