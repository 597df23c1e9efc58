PYTHON ?= python3
PORT ?= 8000
AGENT ?= tour
FUZZ_FOR ?= 120
FAULTS ?= 100000
DEMAND ?= Add discount codes to the receipt: TEN takes a tenth off, and FIVER takes 5.00 off.
BIN := .venv/bin
UV := $(BIN)/uv pip install --quiet --python $(BIN)/python

.PHONY: install programs demo make-room shop news team cluster test quick prove fuzz faults soak bench docs site check-site wheel pin

install: .venv/installed

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "Python 3.11 to 3.14 is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/installed: pyproject.toml requirements.txt | $(BIN)/uv
	$(UV) --compile-bytecode --requirements requirements.txt
	$(UV) --no-deps --editable .
	@touch $@

# `decide` exits 1 here because one request is rejected, which is what the demo is meant to show.
demo: install
	@scripts/install-programs model
	@$(BIN)/checkrein decide infra examples/infra/requests/*.json --again --config examples/infra || test $$? -eq 1
	@$(BIN)/checkrein audit verify --config examples/infra
	@echo "The commands above are in $(BIN); run '. $(BIN)/activate' to have them on your PATH."

make-room: install
	@scripts/install-programs model
	$(BIN)/uvicorn --app-dir examples/make-room --factory app:start --host 127.0.0.1 --port $(PORT)

# A page that waits for a supervisor keeps a request open, which must not hold up Ctrl-C.
shop: install
	$(BIN)/uvicorn --app-dir examples/support --factory app:start --host 127.0.0.1 --port $(PORT) --timeout-graceful-shutdown 2

# The vote exits 3 where nobody is at the terminal to approve it.
news: install
	@$(BIN)/python examples/news/newsroom.py & site=$$!; trap 'kill $$site 2>/dev/null' EXIT; trap 'exit 130' INT TERM; \
		sleep 1; kill -0 $$site 2>/dev/null || exit 1; export NEWS_USER=robin-reader NEWS_PASSWORD=paper-boats-42; \
		$(BIN)/checkrein run $(AGENT) "Report the top three stories." --config examples/news && \
		{ $(BIN)/checkrein run $(AGENT) "Upvote the highest story that I have not voted for." --config examples/news || \
		{ test $$? -eq 3 && echo "The vote waits. To approve it, start the site as examples/news/README.md says."; }; }

# On a copy with a history of its own, so that no branch lands in this clone.
team: export AS_TYPED := $(value DEMAND)
team: install
	@rm -rf build/team && mkdir -p build && cp -R examples/team build/team && rm -rf build/team/.checkrein
	@cd build/team && git init --quiet --initial-branch main && git add --all && \
		git -c user.name=Example -c user.email=example@localhost -c commit.gpgsign=false commit --quiet --message "Add the till"
	@$(BIN)/checkrein run product "$$AS_TYPED" --config build/team || \
		{ test $$? -eq 3 && echo "It waits for you. The commands above are in $(BIN); see examples/team/README.md."; }

cluster: install
	@scripts/install-programs cluster
	@$(BIN)/python scripts/cluster.py $(PORT)

programs: | $(BIN)/uv
	@scripts/install-programs

# The gates are in checkrein.toml. The tests' counts are said again on a line of their own, for CI to read.
test:
	@$(MAKE) --no-print-directory --silent --jobs 2 install programs
	@mkdir -p build
	@PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/checkrein check > build/check.log; code=$$?; cat build/check.log; \
		sed -n 's/^[a-z]*  *tests  *\([0-9]* passed, [0-9]* failed\).*/\1/p' build/check.log; exit $$code

# The tests run beside the other checks, which take one core for a while.
quick: install
	@export PATH="$(CURDIR)/$(BIN):$$PATH"; checkrein check lint format types imports --keep-going & checks=$$!; \
		pytest --quick --numprocesses 2 --dist loadfile --quiet; tests=$$?; wait $$checks && exit $$tests

# make prove ONLY="ceiling off-is-off" tries the faults of some guarantees.
prove: install
	@PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/checkrein check $(ONLY) --prove --config guarantees.toml

# Each reader gets FUZZ_FOR seconds of CPU. ONLY names some of them.
fuzz: install
	$(UV) --target build/atheris atheris
	@code=0; for reader in $(or $(ONLY),front_matter csv answers hooks shell); do \
		PYTHONPATH=tests:build/atheris nice $(BIN)/python -m support.fuzz $$reader $(FUZZ_FOR) || code=1; done; exit $$code

# Histories of deaths, cancellations and failed commits, each on a configuration of its own.
faults: install programs
	PYTHONPATH=tests $(BIN)/python -m support.simulation $(FAULTS)

soak: install
	@scripts/install-programs cluster
	PYTHONPATH=tests $(BIN)/python -m support.soak

# make bench ONLY="ruling decision" runs some of them.
bench: install programs
	$(UV) --group bench --constraints requirements.txt
	$(BIN)/python bench $(ONLY)

# The references and schemas that are made from the program. A test fails while they are stale.
docs: install
	PYTHONPATH=scripts $(BIN)/python -m reference

# The manual, with navigation and search, in build/site.
site: install
	$(BIN)/mkdocs build --quiet
	@echo "To read it: $(BIN)/python -m http.server $(PORT) --bind 127.0.0.1 --directory build/site"

# Every page through the site gate. The tests take only a few, to be quick.
check-site: install programs
	@PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/checkrein check --config site.toml

# Builds the last commit into dist/, and uses it in clean environments.
wheel: install
	@scripts/check-wheel

pin: | $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --extra all --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.txt
