PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint seeds bench

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,ray,postgres]'
	touch $@

# With KEEP=1, a larger cluster runs until Ctrl-C, to be explored in the dashboard.
demo: .venv/installed
	$(BIN)/python examples/demo/$(if $(filter-out 0,$(KEEP)),explore,demo).py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Many tests wait for real processes, so four workers keep two cores busy. A file's tests share costly fixtures.
# By default files with few tests go last; here those are the slow ones, and a core would idle at the end.
test: lint
	$(BIN)/python -m compileall -q src tests/support  # for the many commands that tests start, where bytecode is not written
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder

# The control plane under simulated faults. `make test` runs only the first few seeds.
SEEDS ?= 10000

seeds: .venv/installed
	$(BIN)/python -m tests.control_plane --seeds $(SEEDS)

# SUITE holds the scenarios, their referee and the fault trace; docs/figures.md says what each run measures.
SUITE ?= ../shared

bench: .venv/installed
	@test -f $(SUITE)/referee/schedule.py || { echo "No referee in $(SUITE). Name its folder: make bench SUITE=DIR"; exit 2; }
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m compileall -q src  # start-up is timed
	@missed=0; for run in "sharing.py $(SUITE)" "speed.py $(SUITE)" decisions.py ensemble_rates.py ensemble_scale.py \
		dashboard.py flood.py api_fuzzing.py importing.py beside_slurm.py kills.py retention.py \
		"mig.py $(SUITE)" "estimates.py $(SUITE)/scenarios/lab $(SUITE)/scenarios/venus" \
		"mig_agent.py $(SUITE)" "mig_replanning.py $(SUITE)" "sizing.py $(SUITE)/data/sizing/runs.csv" \
		sizing_inference.py sizing_placement.py \
		"faults.py $(SUITE)/data/traces/infinitehbd_faults.json --referee $(SUITE)/referee/schedule.py"; \
	do echo "== $$run"; $(BIN)/python benchmarks/$$run || missed=1; done; exit $$missed
