PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
SAMPLE := qa/bundled/sample

.PHONY: demo test bench results

demo: .venv/.installed
	rm -rf runs/.demo
	$(BIN)/python train.py --init_from=bundled --train_file=$(SAMPLE)-train.json --run_dir=runs/.demo
	$(BIN)/python -m qa predict $(SAMPLE)-test.json runs/.demo/predictions.json --model=runs/.demo
	$(BIN)/python evaluate.py $(SAMPLE)-test.json runs/.demo/predictions.json

test: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m pytest -q -n 2 --dist=worksteal

bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

results: .venv/.installed-report
	$(BIN)/python -m scripts.results $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: setup.py | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.installed-%: setup.py | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch .venv/.installed $@
