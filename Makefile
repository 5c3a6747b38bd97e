# make run    install what is needed and start the studio; ARGS="--port 9000" goes to `edgesmith serve`
# make test   install what the tests need, then run every check and test

PYTHON ?= $(shell command -v python3.11 || echo python3)
VENV ?= .venv
BIN := $(VENV)/bin

RUN_PACKAGES := libseccomp2 qemu-system-arm qemu-user pocl-opencl-icd ocl-icd-opencl-dev
TEST_PACKAGES := android-libnativehelper-dev oclgrind liboclgrind-dev $(RUN_PACKAGES) adb busybox mksh openssh-server toybox arduino-builder chromium-headless-shell clang cmake g++ gcc gcc-arm-none-eabi gcc-riscv64-unknown-elf gdb-multiarch iverilog libnewlib-arm-none-eabi libsimde-dev nginx picolibc-riscv64-unknown-elf postgresql redis-server verilator

NODE_MODULES := frontend/node_modules/.package-lock.json
UI := backend/edgesmith_backend/static/index.html
UI_SOURCES := $(shell find frontend -name node_modules -prune -o -name generated -prune -o -type f -print)

.PHONY: run test test-programs lint lint-python lint-frontend ui openapi

# The tests start many processes, and each would compile all that it imports again.
unexport PYTHONDONTWRITEBYTECODE

run: $(VENV)/.installed $(UI)
	@sh scripts/apt-install.sh $(RUN_PACKAGES)
	@exec $(BIN)/edgesmith serve $(ARGS)

test:
	@$(MAKE) --no-print-directory --jobs 3 test-programs lint $(UI)
	$(BIN)/pytest -n 2 --dist worksteal -m "not long" $(ARGS)

test-programs: | $(BIN)/pip
	@sh scripts/apt-install.sh $(TEST_PACKAGES)
	@sh scripts/conda-install.sh $(abspath $(VENV))/tools docker-compose rclone

lint: lint-python lint-frontend

lint-python: $(VENV)/.installed-test
	$(BIN)/ruff check --no-cache .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# After the UI, since both write the generated client.
lint-frontend: $(UI)
	cd frontend && npm run lint && npm run typecheck

ui: $(UI)

# After a change to a route, an option or a report: the UI's client is generated from this file.
openapi: $(VENV)/.installed
	$(BIN)/python -m edgesmith_backend.openapi > $(VENV)/openapi.json
	mv $(VENV)/openapi.json frontend/openapi.json

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Edgesmith needs Python 3.11 or later.")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh scripts/apt-install.sh $(notdir $(PYTHON))-venv
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.installed-test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --editable '.[test]'
	@touch $@ $(VENV)/.installed

$(NODE_MODULES): frontend/package.json frontend/package-lock.json
	@command -v npm >/dev/null || { echo "The UI is built with npm. Install Node.js 20.19 or later." >&2; exit 1; }
	cd frontend && npm ci --include=dev --prefer-offline --no-audit --no-fund
	@touch $@

$(UI): $(NODE_MODULES) $(UI_SOURCES)
	cd frontend && npm run build
