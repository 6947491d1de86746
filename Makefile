PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed
RUN := $(BIN)/python -m harness run --all
COHORTS := tcga-lihc worc-liver lidc-nodules sarcoma-mr-pet

.PHONY: leaderboard test test-slow speed lint published

leaderboard: $(READY)
	$(RUN)

# One thread a test process: there are as many of them as cores.
test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal -p no:benchmark

test-slow: $(READY)
	$(BIN)/pip install --quiet --editable '.[dev,umap]'
	$(BIN)/python -m pytest -m slow

# docs/performance.md. ONLY picks benchmarks by name, as pytest's -k does.
speed: $(READY)
	$(BIN)/python -m pytest benchmarks/speed -k '$(ONLY)' --capture=no --benchmark-columns=median,min,max,rounds

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# leaderboard.md and benchmarks/results. DATA holds a folder for each cohort: see docs/cohorts.md.
published: $(READY)
	@test -d "$(DATA)" || { echo "usage: make published DATA=FOLDER" >&2; exit 2; }
	$(RUN) --backend local
	$(RUN) --backend local --benchmark phantom-null
	for name in $(COHORTS); do \
		$(RUN) --backend local --benchmark benchmarks/$$name.toml --data "$(DATA)/$$(echo $$name | tr - _)" || exit; \
	done
	for name in phantom phantom-null $(COHORTS); do cp runs/$$name/results.json benchmarks/results/$$name.json; done

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[dev]'
	touch $@
