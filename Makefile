PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed

.PHONY: leaderboard test test-slow speed speed-networks lint published

leaderboard: $(READY)
	$(BIN)/python -m harness run --all

# One thread a test process: there are as many of them as cores.
test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal -p no:benchmark

test-slow: $(READY)
	$(BIN)/pip install --quiet --editable '.[dev,pyradiomics,umap]'
	$(BIN)/python -m pytest -m 'slow or thorough'

# docs/performance.md. ONLY picks benchmarks by name, as pytest's -k does.
speed: $(READY)
	$(BIN)/python -m pytest benchmarks/speed -k '$(ONLY)' --capture=no --benchmark-columns=median,min,max,rounds

# The GPU's tests, and the networks beside release 0.1.0. OPTIONS are those of the script.
speed-networks: $(READY)
	$(BIN)/python -m pytest tests/zoo -k cuda
	mkdir -p runs/release && git archive 7f3a067 | tar -x -C runs/release
	$(BIN)/python scripts/measure_networks.py runs/release $(OPTIONS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# leaderboard.md and benchmarks/results. DATA holds a folder for each cohort: see docs/public-data.md.
# ONLY names long runs, such as paper/phantom, which are otherwise kept as they are.
published: $(READY)
	@test -d "$(DATA)" || { echo "usage: make published DATA=FOLDER" >&2; exit 2; }
	$(BIN)/python scripts/publish.py "$(DATA)" $(ONLY)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[dev]'
	touch $@
