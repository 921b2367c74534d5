PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo docs test check-wheel

demo: .venv/installed
	$(BIN)/python examples/demo.py

docs: .venv/installed
	$(BIN)/mkdocs build --strict

test: .venv/installed docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2 -q

check-wheel: .venv/installed
	$(BIN)/python .ci/check_wheel.py

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch $@
