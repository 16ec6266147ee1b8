"""Runs the controller's program on this machine, with only the standard library on its path.

PROGRAM is its package's parent folder and ACCOUNT has its token. DAYS_LATER sets its clock ahead. With ONCE it ends
after one round, and with KILL_AFTER it is killed when that many of its writes have been answered.
"""

import os
import signal
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

sys.path.insert(0, os.environ["PROGRAM"])
from reconciler import __main__ as program
from reconciler import headscale, kube, web

request, writes = web.Endpoint.request, []


def counted(self, token, method, *rest):
    answer = request(self, token, method, *rest)
    if method != "GET":
        writes.append(method)
        if str(len(writes)) == os.environ.get("KILL_AFTER"):
            os.kill(os.getpid(), signal.SIGKILL)
    return answer


web.Endpoint.request = counted
kube.ACCOUNT = Path(os.environ["ACCOUNT"])
headscale.now = lambda: datetime.now(UTC) + timedelta(days=int(os.environ["DAYS_LATER"]))
program.serve_probes = lambda controller: None
program.LOOK_SECONDS, program.ROUND_SECONDS = 0.1, int(os.environ.get("ROUND_SECONDS", 1))
if "ONCE" in os.environ:
    program.time.sleep = lambda _: sys.exit()
program.main()
