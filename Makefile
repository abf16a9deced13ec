PYTHON ?= $(firstword $(foreach name,python3 python3.14 python3.13 python3.12 python3.11,\
	$(shell $(name) -c 'import sys; sys.version_info >= (3, 11) and print("$(name)")' 2>/dev/null)))
KAFKA_PORT ?= 9092
# Two workers for each of two cores, since a test that has servers spends much of its time waiting.
PYTEST_ARGS ?= -n 4

# The tests start hundreds of processes, and each would compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

BIN := .venv/bin
CONDA := .tools/conda
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
WITH_TOOLS := PATH="$(CURDIR)/$(BIN):$(CURDIR)/$(CONDA)/bin:$$PATH"
NEED_PYTHON = $(or $(PYTHON),$(error Headend needs Python 3.11 or later: install it, or name it with PYTHON=))

.PHONY: install dev media browser srt-sender deploy-tools tools kafka-jars test-builds test-long lint protos docs check test test-sources chaos kafka demo bench bench-video bench-operations bench-quality baseline constraints

# Two runs of pip, or of micromamba, would spoil each other's work. `make test` runs one of each side by side.
SIDE_BY_SIDE := apart-kafka-jars apart-lint
ifneq ($(MAKECMDGOALS),$(SIDE_BY_SIDE))
.NOTPARALLEL:
endif

install: .venv/.installed

dev: .venv/.dev-installed

$(BIN)/pip:
	$(NEED_PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP_INSTALL) --editable '.[postgres]'
	@touch $@

.venv/.dev-installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP_INSTALL) --no-compile --editable '.[dev]'
	@touch $@ .venv/.installed

# Installs $$missing from conda-forge, or says that it cannot.
define INSTALL_MISSING
test -n "$$missing" || exit 0; \
if test -d $(CONDA)/conda-meta; then verb=install; else verb=create; fi; \
if ! command -v micromamba >/dev/null; then \
	echo "No micromamba, so not installing: $$missing. Put them on PATH."; \
elif ! micromamba $$verb --yes --quiet --prefix "$(CURDIR)/$(CONDA)" --override-channels --channel conda-forge $$missing; then \
	echo "micromamba could not install: $$missing. Put them on PATH."; \
fi
endef

# What an agent runs.
media:
	@export $(WITH_TOOLS); missing=; \
	command -v mediamtx >/dev/null || missing="mediamtx=1.17.1"; \
	command -v ffmpeg >/dev/null || missing="$$missing ffmpeg"; \
	$(INSTALL_MISSING)

# What the console's tests drive. conda-forge has no Chromium.
browser:
	@command -v chromium >/dev/null || command -v chromium-browser >/dev/null || command -v google-chrome >/dev/null || \
	{ test "$$(id -u)" = 0 && command -v apt-get >/dev/null && apt-get -qq update && \
		DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends chromium fonts-liberation >/dev/null; } || \
	echo "Not installing Chromium. Put chromium or google-chrome on PATH: on Debian, sudo apt-get install chromium."

# What pushes SRT in the video tests. conda-forge has no libsrt, and its ffmpeg is built without.
srt-sender:
	@command -v srt-live-transmit >/dev/null || \
	{ test "$$(id -u)" = 0 && command -v apt-get >/dev/null && apt-get -qq update && \
		DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends srt-tools >/dev/null; } || \
	echo "Not installing srt-live-transmit. Put it on PATH: on Debian, sudo apt-get install srt-tools."

# What runs and checks the files in deploy/.
deploy-tools:
	@export $(WITH_TOOLS); missing=; \
	command -v tofu >/dev/null || missing="$$missing opentofu=1.11"; \
	command -v helm >/dev/null || missing="$$missing kubernetes-helm=4"; \
	command -v docker-compose >/dev/null || missing="$$missing docker-compose>=2"; \
	test -d $(CONDA)/plugins/registry.terraform.io/hashicorp/helm || missing="$$missing terraform-provider-helm=3"; \
	$(INSTALL_MISSING)
	@test -x .tools/debian/bin/haproxy || { command -v haproxy && command -v promtool; } >/dev/null || \
	sh tests/support/unpack-debian.sh .tools/debian haproxy prometheus || echo "Not installing haproxy and promtool. Put them on PATH."

# What the tests run besides.
tools: media browser srt-sender deploy-tools
	@export $(WITH_TOOLS); missing=; \
	command -v grpcurl >/dev/null || missing="$$missing grpcurl"; \
	command -v sqlite3 >/dev/null || missing="$$missing sqlite"; \
	command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || missing="$$missing postgresql"; \
	java -version >/dev/null 2>&1 || missing="$$missing openjdk>=17"; \
	command -v mvn >/dev/null || missing="$$missing maven"; \
	command -v weed >/dev/null || missing="$$missing seaweedfs=4.18"; \
	command -v npm >/dev/null || missing="$$missing nodejs"; \
	$(INSTALL_MISSING)
	@test -x .tools/pgbouncer/bin/pgbouncer || command -v pgbouncer >/dev/null || \
	sh tests/support/unpack-debian.sh .tools/pgbouncer pgbouncer || echo "Not installing pgbouncer. Put it on PATH."
	@export $(WITH_TOOLS); test -x .tools/azurite/node_modules/.bin/azurite-blob || \
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix .tools/azurite azurite@3.35.0 || \
	echo "npm could not install Azurite. Put azurite-blob on PATH."

# Fetches the jars that the first test of Kafka would otherwise wait for. A failure here is left for the tests to report.
kafka-jars: tools
	-@export $(WITH_TOOLS); ! command -v mvn >/dev/null || $(NEED_PYTHON) -c 'from deploy.kafka import broker; broker.fetch()'

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/buf lint
	$(BIN)/buf breaking --against protos/baseline.binpb
	$(BIN)/lint-imports
	$(BIN)/python protos/generate.py --check

protos: dev
	$(BIN)/python protos/generate.py

# The flag reference, from the help of the commands.
docs: dev
	$(BIN)/python -m tests.docs.flag_reference

# Lint, types, and the tests that start no server.
check: lint
	$(BIN)/pytest --quick -q -rfE -n 3

test:
	@$(MAKE) --no-print-directory --jobs=2 $(SIDE_BY_SIDE)
	$(BIN)/pytest $(PYTEST_ARGS)

# The builds from scratch: Headend with every dependency, from a wheel and from git, and the Go example.
test-builds: dev
	@export $(WITH_TOOLS); missing=; command -v go >/dev/null || missing="go-nocgo>=1.25"; $(INSTALL_MISSING)
	$(BIN)/pytest --builds tests/packaging

test-long: dev tools
	$(BIN)/pytest --long -n 2

# Every kind of source and every cell of the table of codecs. `make test` tries a sample.
test-sources: dev media srt-sender
	$(BIN)/pytest tests/video/sources --all-sources

# Random faults on a real cluster, for 10 minutes unless CHAOS_ARGS has --minutes.
chaos: dev tools
	$(BIN)/python -m tests.chaos $(CHAOS_ARGS)

apart-%:
	@$(MAKE) --no-print-directory $*

kafka:
	@$(WITH_TOOLS) exec $(NEED_PYTHON) deploy/kafka/broker.py --port $(KAFKA_PORT)

demo: install media
	@$(WITH_TOOLS) $(BIN)/python examples/demo

bench: dev tools
	@export $(WITH_TOOLS); missing=; command -v nomad >/dev/null || missing="nomad=1.11"; $(INSTALL_MISSING)
	$(BIN)/python -m tests.benchmarks $(BENCH_ARGS)

bench-video: dev media
	$(BIN)/python -m tests.benchmarks.video $(BENCH_ARGS)

bench-operations: dev tools
	$(BIN)/python -m tests.benchmarks.operations
	$(BIN)/python -m tests.benchmarks.copy

# The solver brings NumPy, and no test needs either, so `make dev` leaves them out.
.venv/.solver-installed: .venv/.dev-installed
	$(PIP_INSTALL) --no-compile --editable '.[solver]'
	@touch $@

bench-quality: .venv/.solver-installed
	$(BIN)/python -m tests.benchmarks.quality $(BENCH_ARGS)

# At a release: from then on, `make lint` refuses whatever would break a client of the present protos.
baseline: dev
	$(BIN)/buf build --exclude-source-info --output protos/baseline.binpb

# Pins what .venv holds now.
constraints: .venv/.solver-installed
	{ echo '# Written by `make constraints`.'; $(BIN)/python -m pip list --format freeze --exclude headend --exclude pip --exclude setuptools; } > constraints.txt
