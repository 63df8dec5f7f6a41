# Each target sets up what it needs, in .venv and .tools.
PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv
PYTEST := $(BIN)/pytest -q
# One worker more than there are cores, since many tests wait for a deadline.
PARALLEL := --dist worksteal -n $(shell expr $$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN) + 1)
PEERS := .tools/peers
SAFETY_NET := $(PEERS)/node_modules/cc-safety-net
FRAMEWORKS := claude-agent-sdk,langchain,openai-agents,pydantic-ai
OTLP := 'opentelemetry-sdk>=1.46' 'opentelemetry-exporter-otlp-proto-http>=1.46'
COPILOT := .tools/copilot/node_modules/.bin/copilot
FILESYSTEM := .tools/servers/node_modules/.bin/mcp-server-filesystem
# A JSON Lines file of real commands, for the gate's scores and its comparison with shfmt.
REAL ?=
# Another, of reported accidents, other guards' rules and MCP tools, with labels.
OUTSIDE ?=
# Labelled variables, and repositories that hold no real secret, for benchmarks/redact.py.
ENV_CASES ?=
REPOSITORIES ?= $(PEERS)/node_modules
SCORE_ARGUMENTS := --cc-safety-net $(SAFETY_NET) --agentbelay $(PEERS)/venv/bin/python \
	--nah $(PEERS)/venv/bin/python $(if $(REAL),--real $(REAL)) $(if $(OUTSIDE),--outside $(OUTSIDE))
export UV_COMPILE_BYTECODE = 1
# Tests start many processes, and each would compile everything again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test quick demo lint test-packaging test-frameworks test-strands test-services test-clients test-oracle \
	test-3.13 test-debian test-lowest check score bench demo-svg

test: .venv/.test
	$(PYTEST) $(PARALLEL)

quick: .venv/.test
	$(PYTEST) -n auto @tests/quick.txt

demo: .venv/.base
	$(BIN)/tenterhook demo

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

check: lint test test-packaging test-frameworks test-strands test-services test-clients test-oracle test-3.13 \
	test-lowest score

test-packaging: .venv/.test
	$(PYTEST) -n auto --dist loadfile tests/integration/packaging

test-frameworks: .venv/.frameworks
	$(PYTEST) -n auto tests/integration/frameworks

# Strands cannot be installed beside our `mcp` extra.
test-strands: .tools/strands/.installed .tools/valkey/.installed
	.tools/strands/bin/mypy --strict --cache-dir .tools/strands/mypy core/tenterhook/adapters/strands/*.py
	.tools/strands/bin/pytest -q tests/integration/strands

test-services: .venv/.frameworks .tools/valkey/.installed
	$(PYTEST) -n auto tests/integration/services

test-clients: .venv/.test .tools/clients/.installed $(COPILOT) $(FILESYSTEM) .tools/opencode/.installed .tools/pi/.installed
	$(PYTEST) -n auto tests/integration/clients

# Needs shfmt.
test-oracle: .venv/.test
	GATE_COMMANDS=$(abspath $(REAL)) $(PYTEST) tests/integration/oracle

test-3.13 test-debian: test-%: .venv/.base
	$(UV) venv -q --clear --python $(INTERPRETER) .tools/$*
	$(UV) pip install -q --python .tools/$* -e '.[test]'
	.tools/$*/bin/pytest -q $(PARALLEL)
test-3.13: INTERPRETER = $(or $(PYTHON_313),3.13)
# Debian 12 stays on 3.11.2, with bugs that later releases of 3.11 have fixed.
test-debian: INTERPRETER = /usr/bin/python3

test-lowest: .venv/.base
	$(UV) venv -q --clear --python $(or $(LOWEST_PYTHON),$(BIN)/python) .tools/lowest
	$(UV) pip install -q --python .tools/lowest --resolution lowest-direct -e '.[test,$(FRAMEWORKS)]' \
		'langchain-anthropic>=1.9'
	.tools/lowest/bin/pytest -q $(PARALLEL)
	.tools/lowest/bin/pytest -q -n auto tests/integration/frameworks

score: $(PEERS)/.installed
	$(BIN)/python benchmarks/gate.py $(SCORE_ARGUMENTS) --scores-only

# Each prints its figures, and fails if it misses its target. The others run all the same.
BENCHMARKS := startup gate dispatch adapters checkpoints proxy store session first_call tools patch large_output \
	audit redact strands_adapter
bench:
	$(MAKE) --keep-going --no-print-directory $(addprefix bench-,$(BENCHMARKS))

bench-%: .venv/.frameworks $(FILESYSTEM) .tools/valkey/.installed $(PEERS)/.installed
	PATH="$(abspath .tools/valkey/bin):$$PATH" $(BIN)/python benchmarks/$*.py $(ARGUMENTS)
bench-strands_adapter: .tools/strands/.installed
	.tools/strands/bin/python benchmarks/strands_adapter.py
bench-startup: ARGUMENTS = --safety-net $(PEERS)/node_modules/.bin/cc-safety-net --belay $(PEERS)/venv/bin/belay
bench-gate: ARGUMENTS = $(SCORE_ARGUMENTS)
bench-proxy: ARGUMENTS = $(FILESYSTEM)
bench-redact: ARGUMENTS = $(if $(ENV_CASES),--cases $(ENV_CASES)) $(REPOSITORIES)

demo-svg: .venv/.test
	$(BIN)/python docs/demo_svg.py

.venv/.base: setup.cfg pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tenterhook needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q uv
	$(UV) pip install -q --python .venv -e .
	@touch $@

.venv/.test .venv/.frameworks .venv/.lint: .venv/.base
	$(UV) pip install -q --python .venv $(WANTED)
	@touch $@
.venv/.test: WANTED = -e '.[test]'
.venv/.frameworks: WANTED = -e '.[test,$(FRAMEWORKS),otel,redis]' langchain-anthropic $(OTLP) \
	-r examples/support-service/requirements.txt
.venv/.lint: WANTED = -e '.[test,lint,$(FRAMEWORKS)]'

.tools/strands/.installed: .venv/.base
	$(UV) venv -q --clear --python $(BIN)/python $(@D)
	$(UV) pip install -q --python $(@D) -e '.[strands,redis]' hypothesis mypy pexpect pytest pytest-timeout
	@touch $@

.tools/clients/.installed: tests/integration/clients/package.json
	mkdir -p $(@D) && cp $< $(@D)
	npm install --prefix $(@D) --no-package-lock --no-audit --no-fund
	@touch $@

.tools/opencode/.installed:
	npm install --prefix $(@D) --no-package-lock --no-audit --no-fund --ignore-scripts opencode-ai@1.19.5
	@touch $@

.tools/pi/.installed: .tools/node22/.installed
	PATH="$(abspath .tools/node22/bin):$$PATH" npm install --prefix $(@D) --no-package-lock --no-audit --no-fund \
		--ignore-scripts @earendil-works/pi-coding-agent@1.10.0
	@touch $@

# pi needs Node 22.19 or later. One on the PATH will do.
.tools/node22/.installed:
	node -e 'const [a, b] = process.versions.node.split("."); process.exit(a * 1000 + +b < 22019 ? 1 : 0)' \
		|| micromamba create -q -y -p $(abspath $(@D)) -c conda-forge 'nodejs=22'
	@mkdir -p $(@D) && touch $@

$(COPILOT):
	npm install --prefix .tools/copilot --no-package-lock --no-audit --no-fund @github/copilot@1.0.102

$(FILESYSTEM):
	npm install --prefix .tools/servers --no-package-lock --no-audit --no-fund \
		@modelcontextprotocol/server-filesystem@2026.8.31

# A server on the PATH will do.
.tools/valkey/.installed:
	command -v valkey-server || command -v redis-server || micromamba create -q -y -p $(abspath $(@D)) -c conda-forge valkey-server
	@mkdir -p $(@D) && touch $@

$(PEERS)/.installed: .venv/.base
	npm install --prefix $(PEERS) --no-package-lock --no-audit --no-fund cc-safety-net@2.4.5
	$(UV) venv -q --clear --python $(BIN)/python $(PEERS)/venv
	$(UV) pip install -q --python $(PEERS)/venv agentbelay==0.1.0 nah==0.11.0
	@touch $@
