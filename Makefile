PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: run install lint test test-slow

run: .venv/.run
	$(BIN)/soundfold run

install: .venv/.dev

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest

test-slow: .venv/.dev
	$(BIN)/pytest -m slow

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --editable '.[dev]'
	touch $@ .venv/.run
