PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-cluster lint schemas

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/harbatch demo

test: install
	$(BIN)/pytest
	@if unshare --net --map-root-user true 2>/dev/null; then $(MAKE) test-cluster; \
	else echo "The multi-node tests were left out: they need Linux network namespaces."; fi

# A cluster from `ray start` contacts outside addresses, so it gets a network with none.
test-cluster: install
	unshare --net --map-root-user $(BIN)/pytest -m cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: install
	$(BIN)/python -m harbatch.schemas schemas
