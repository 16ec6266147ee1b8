PYTHON ?= python3

# A shell that was activated in another project must not redirect this one.
export GATEHOUSE_TOOLS := $(CURDIR)/.tools

VENV := .tools/venv
ACTIVATE := . .tools/activate &&

.PHONY: setup deploy test down
.NOTPARALLEL:

setup: $(VENV)/installed
	@$(VENV)/bin/gatehouse setup

# Always to the embedded cluster, as it approves its own plan.
deploy: setup
	$(ACTIVATE) gatehouse cluster up
	$(ACTIVATE) GATEHOUSE_ENV=embedded cdktf deploy '*' --auto-approve
	$(ACTIVATE) GATEHOUSE_ENV=embedded gatehouse verify --allow-no-node

test: setup
	$(ACTIVATE) pytest

down: setup
	$(ACTIVATE) gatehouse cluster down

# Anew each time, as pip would keep a Gatehouse of the same version number from another source.
$(VENV)/installed: requirements.txt $(wildcard vendor/*)
	$(PYTHON) -m venv --clear $(VENV)
	$(VENV)/bin/python -m pip install --disable-pip-version-check -r requirements.txt
	touch $@
