PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-cluster lint bench schemas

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

# Optional: VIDEOS (files), WEIZMANN (a folder), COCO (a file) with IMAGES, DATASET, KERAS (a Python).
BENCH := $(BIN)/python -m benchmarks
bench: install
	$(BIN)/python -m pip install --quiet --no-deps rtmlib==0.0.16 tqdm
	$(BENCH).race $(VIDEOS)
	$(BENCH).decoders $(VIDEOS)
	$(BENCH).commands
	$(BENCH).driver
	$(BENCH).planning
	$(BENCH).long_video
	$(BENCH).s3_latency
	$(BENCH).build
	$(BENCH).training $(DATASET) $(if $(KERAS),--keras $(KERAS))
	$(BENCH).labelling $(if $(KERAS),--keras $(KERAS))
	$(BENCH).top_down
	$(if $(COCO),$(BENCH).packs $(COCO) $(IMAGES))
	$(if $(WEIZMANN),$(BENCH).actions $(WEIZMANN) build/actions)
	$(if $(WEIZMANN),$(BENCH).segments $(WEIZMANN) build/segments)
	$(if $(WEIZMANN),$(BENCH).top_down $(WEIZMANN) build/top_down)

schemas: install
	$(BIN)/python -m harbatch.schemas schemas
