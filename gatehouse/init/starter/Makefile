PYTHON ?= python3

# A shell that was activated in another project must not redirect this one.
export GATEHOUSE_TOOLS := $(CURDIR)/.tools

VENV := .tools/venv
ACTIVATE := . .tools/activate &&
LOG := .tools/deploy.log
# cdktf moves the cursor even when it writes to a file.
WITHOUT_ESCAPES := sed "s/$$(printf '\033')\[[0-9;?]*[A-Za-z]//g"
SHOW_LOG := { tail -n 100 $(LOG) | $(WITHOUT_ESCAPES); echo "error: the deploy failed; its whole text is in $(LOG)"; exit 1; } >&2

.PHONY: setup deploy test down
.NOTPARALLEL:

setup: $(VENV)/installed
	@$(VENV)/bin/gatehouse setup --cli cdktf

# This always deploys to the embedded cluster, because it approves its own plan.
# The log is searched because cdktf exits 0 when its Terraform is killed.
deploy: setup
	$(ACTIVATE) gatehouse cluster up
	@echo "Running cdktf deploy. Its text is in $(LOG)"
	@$(ACTIVATE) GATEHOUSE_ENV=embedded cdktf deploy '*' --auto-approve --no-color > $(LOG) 2>&1 || $(SHOW_LOG)
	@grep -o 'Apply complete.*' $(LOG) || $(SHOW_LOG)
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
