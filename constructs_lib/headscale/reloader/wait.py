"""Ends when the policy and the records in the server's ConfigMap are in force. Helm runs this as a hook."""

import argparse
import sys
import time
from contextlib import suppress

from ..reconciler.kube import Kube, core_path
from ..reconciler.web import Failure
from .report import CONTAINER, Report, State, last_report, version_of

_NUDGE_SECONDS = 3
_BATCH_SECONDS = 1  # the server tells its machines of changes every 800 ms


class _Server(Kube):
    def __init__(self, namespace: str, name: str) -> None:
        super().__init__()
        self._config_map, self._pod = (
            core_path(namespace, "configmaps", name),
            core_path(namespace, "pods", f"{name}-0"),
        )
        self._nudge_at = 0.0

    def report(self) -> Report:
        version = version_of(self.request("GET", self._config_map)["data"])
        with self._api.open(self._token, "GET", f"{self._pod}/log?container={CONTAINER}&tailLines=1", None, {}) as log:
            report = last_report(log.read().decode(errors="replace"))
        if report and report.version == version:
            return report
        self._nudge()
        return Report(version, State.WAITING, "the server's pod has not seen them yet")

    def _nudge(self) -> None:
        """A kubelet refreshes a mounted ConfigMap about once a minute, and at once when the pod is annotated."""
        if time.monotonic() > self._nudge_at:
            self._nudge_at = time.monotonic() + _NUDGE_SECONDS
            patch = {"metadata": {"annotations": {"gatehouse/refreshed-at": f"{time.time():.0f}"}}}
            with suppress(Failure):  # if an admission rule forbids it, the kubelet's own round will do
                self.request("PATCH", self._pod, patch, "merge-patch+json")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=int, required=True)
    parser.add_argument("namespace")
    parser.add_argument("name")
    options = parser.parse_args()
    server, deadline, said = _Server(options.namespace, options.name), time.monotonic() + options.seconds, ""
    while time.monotonic() < deadline:
        try:
            report = server.report()
        except Failure as failure:
            report = Report("", State.WAITING, str(failure))
        if report.state is State.IN_FORCE:
            time.sleep(_BATCH_SECONDS)
            return
        if report.state is State.REFUSED:
            sys.exit(f"headscale refuses the policy, and keeps the one that it had: {report.reason}")
        if report.reason != said:
            print(f"Waiting for the policy and the records: {(said := report.reason)}", flush=True)
        time.sleep(0.5)
    sys.exit(1)


if __name__ == "__main__":
    main()
