"""What `cdktf deploy` runs. GATEHOUSE_ENV names an environment in stacks/environments.py; the default is `embedded`."""

import os

from cdktf import App

from stacks.edge import EdgeStack
from stacks.environments import environment_named

name = os.environ.get("GATEHOUSE_ENV", "embedded")

app = App()
# The environment is in the stack's id, and so in its state's name: one never plans against another's state.
EdgeStack(app, f"edge-{name}", environment_named(name))
app.synth()
