"""Usage: python -m benchmarks [synth] [commands] [refusals] [import] [deploy] [one-command].

Exits 3 on a missed target.
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks import commands, deploy, importing, one_command, refusals, synth
from gatehouse.cluster import EmbeddedCluster
from gatehouse.errors import EXIT_CHECK_FAILED

PARTS = {
    "synth": synth.run,
    "commands": commands.run,
    "refusals": refusals.run,
    "import": importing.run,
    "deploy": deploy.run,
    "one-command": one_command.run,
}

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
met: list[bool] = []
for part in sys.argv[1:] or PARTS:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"GATEHOUSE_ENV": "embedded", "GATEHOUSE_CLUSTER": f"{scratch}/cluster"}
        try:
            met += PARTS[part](Path(scratch))
        finally:
            EmbeddedCluster.find().down()
sys.exit(0 if all(met) else EXIT_CHECK_FAILED)
