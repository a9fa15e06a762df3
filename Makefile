# Each task runs in pixi's locked environment when pixi is on PATH, and otherwise in a .venv.
PYTHON ?= python3.14

# Without cached bytecode every process compiles Dagster again and starts three times slower.
unexport PYTHONDONTWRITEBYTECODE

ifneq ($(shell command -v pixi),)
RUN = pixi run --locked
PEERS = .pixi/envs/peers
else
RUN = PATH="$(CURDIR)/.venv/bin:$$PATH"
PEERS = .venv/peers
READY = .venv/ready
endif

.PHONY: run demo test fuzz lint lint-docker schema ui notebook notebook-edit benchmark
run demo test fuzz lint lint-docker schema ui notebook notebook-edit benchmark: $(READY)

run:
	$(RUN) $(ARGS)

demo:
	$(RUN) python -m pudl_diff.demo

test:
	$(RUN) pytest -n 2 --dist worksteal -m "not slow" $(ARGS)

fuzz:
	PYTHONPATH=tests $(RUN) python -m fuzz $(if $(DURATION),--duration $(DURATION)) $(if $(SEED),--seed $(SEED))

lint:
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

lint-docker:
	$(RUN) hadolint docker/Dockerfile
	shellcheck docker/entrypoint.sh .ci/run

schema:
	$(RUN) python -m pudl_diff.report_schema docs

ui:
	$(RUN) python -m pudl_diff.demo.ui $(ARGS)

notebook:
	$(RUN) marimo run notebooks/pudl-diff.py $(ARGS)

notebook-edit:
	$(RUN) marimo edit --skip-update-check notebooks/pudl-diff.py $(ARGS)

benchmark: $(PEERS)/ready
	$(RUN) python -m benchmarks --peer-python $(PEERS)/bin/python $(ARGS)

.venv/ready: pyproject.toml
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable ".[dev]"
	touch $@

.venv/peers/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --group peers
	touch $@

.pixi/envs/peers/ready: pixi.lock
	pixi install --locked --environment peers
	touch $@
