# The system's Python is built with optimizations that pyenv leaves out, and takes a sixth less time.
SYSTEM_PYTHON_FITS := /usr/bin/python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
PYTHON ?= $(shell $(SYSTEM_PYTHON_FITS) && echo /usr/bin/python3 || echo python3)

# A shell that was activated in another checkout must not redirect this one.
export GATEHOUSE_TOOLS := $(CURDIR)/.tools

VENV := .tools/venv
ACTIVATE := . .tools/activate &&
LOG := .tools/deploy.log
# cdktf moves the cursor even when it writes to a file.
WITHOUT_ESCAPES := sed "s/$$(printf '\033')\[[0-9;?]*[A-Za-z]//g"
SHOW_LOG := { tail -n 100 $(LOG) | $(WITHOUT_ESCAPES); echo "error: the deploy failed; its whole text is in $(LOG)"; exit 1; } >&2

.PHONY: setup deploy test long quick lint bench down
.NOTPARALLEL:

setup: $(VENV)/installed
	@$(VENV)/bin/gatehouse setup

# The environment is forced in the recipe, where neither the shell nor make's arguments can change it: this target
# approves its own plan. The log is searched because cdktf exits 0 when its Terraform is killed.
deploy: setup
	$(ACTIVATE) gatehouse cluster up
	@echo "Running cdktf deploy. Its text is in $(LOG)"
	@$(ACTIVATE) GATEHOUSE_ENV=embedded cdktf deploy '*' --auto-approve --no-color > $(LOG) 2>&1 || $(SHOW_LOG)
	@grep -o 'Apply complete.*' $(LOG) || $(SHOW_LOG)
	$(ACTIVATE) GATEHOUSE_ENV=embedded gatehouse verify --allow-no-node

# The linters run while the tools install. A cluster test waits much of its time, so three processes run them on two
# cores, and a fourth takes the time that is still idle.
test: $(VENV)/installed
	$(VENV)/bin/gatehouse setup && $(VENV)/bin/gatehouse setup --cli cdktn & tools=$$!; \
	  $(MAKE) --no-print-directory lint; linted=$$?; wait $$tools && exit $$linted
	$(ACTIVATE) pytest -n 4 --spare-worker --dist loadfile --no-loadscope-reorder -m 'not long'

long: setup
	$(ACTIVATE) pytest -n 3 --dist loadfile --no-loadscope-reorder -m long

quick: setup lint
	$(ACTIVATE) pytest -n 2 --dist loadfile --no-loadscope-reorder -m 'not cluster'

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

bench: setup
	$(ACTIVATE) pip install --quiet --disable-pip-version-check --no-deps --upgrade --target .tools/bench -r benchmarks/requirements.txt
	$(ACTIVATE) python -m benchmarks $(ONLY)

down:
	@if [ -x $(VENV)/bin/gatehouse ]; then $(VENV)/bin/gatehouse cluster down; else echo "Nothing is set up here."; fi

$(VENV)/installed: requirements.txt requirements-dev.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
	  echo "error: Gatehouse needs Python 3.11 or newer, and '$(PYTHON)' is older or missing;" \
	    "name another, as in: make PYTHON=python3.12" >&2; exit 1; }
	@$(PYTHON) gatehouse/tools/bootstrap.py $@ $^
