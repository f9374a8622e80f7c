PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' 2>/dev/null \
	&& echo $$p && break; done)
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate

.PHONY: install demo test bench conformance lint stubs lock

install: .venv/installed

.venv/installed: pyproject.toml requirements/dev.lock
	@test -n "$(PYTHON)" || { echo "Pakt needs Python 3.11, 3.12 or 3.13 on PATH" >&2; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --require-hashes --no-deps -r requirements/dev.lock
	$(PIP) --no-deps --no-build-isolation --editable .
	@$(BIN)/python -m compileall -q proto enclave service venues host attestor attestation client api simulator
	@touch $@

.venv/linters: .venv/installed requirements/lint.lock
	$(PIP) --require-hashes --no-deps -r requirements/lint.lock
	@touch $@

.venv/ccxt/installed: requirements/ccxt.lock | .venv/installed
	$(BIN)/python -m venv --clear --without-pip .venv/ccxt
	$(BIN)/pip --python .venv/ccxt/bin/python install --quiet --disable-pip-version-check --no-compile \
		--require-hashes --no-deps -r requirements/ccxt.lock
	@touch $@

demo: install
	@$(BIN)/python -m pakt_simulator.demo

# gRPC's fork handlers can hang a test that forks, and no forked child uses gRPC.
test: install .venv/ccxt/installed
	GRPC_ENABLE_FORK_SUPPORT=0 $(BIN)/pytest -q -n 3 --dist loadfile

bench: install
	$(BIN)/python -m bench $(PARTS) $(if $(ON),--on $(ON))

conformance: install
	@$(BIN)/python -m conformance $(if $(URL),--url "$(URL)") $(if $(COIN),--coin "$(COIN)")

lint: .venv/linters
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint proto/schema
	$(BIN)/python proto/generate.py --check

stubs: .venv/linters
	$(BIN)/python proto/generate.py

lock: .venv/linters
	$(LOCK) pyproject.toml --all-extras --group dev -o requirements/dev.lock
	$(LOCK) --group lint -c requirements/dev.lock -o requirements/lint.lock
	$(LOCK) --group enclave -c requirements/dev.lock -o requirements/enclave.lock
	$(LOCK) --group fuzz -o requirements/fuzz.lock
	$(LOCK) --group ccxt -o requirements/ccxt.lock

-include manifests/enclave.mk tests/hostile/soak.mk
