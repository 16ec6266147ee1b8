PYTHON ?= python3

# A shell that was activated in another project must not redirect this one.
export GATEHOUSE_TOOLS := $(CURDIR)/.tools

VENV := .tools/venv
ACTIVATE := . .tools/activate &&

.PHONY: setup deploy test down
.NOTPARALLEL:

setup: $(VENV)/installed
	@$(VENV)/bin/gatehouse setup --cli cdktf

# This always deploys to the embedded cluster, because it approves its own plan.
deploy: setup
	$(ACTIVATE) gatehouse cluster up
	$(ACTIVATE) GATEHOUSE_ENV=embedded cdktf deploy '*' --auto-approve
	$(ACTIVATE) GATEHOUSE_ENV=embedded gatehouse verify --allow-no-node

test: setup
	$(ACTIVATE) pytest

down: setup
	$(ACTIVATE) gatehouse cluster down

# The environment is made anew, because pip would keep a Gatehouse from another source that has the same version.
$(VENV)/installed: requirements.txt $(wildcard vendor/*)
	$(PYTHON) -m venv --clear $(VENV)
	$(VENV)/bin/python -m pip install --disable-pip-version-check -r requirements.txt
	touch $@
