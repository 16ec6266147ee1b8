"""Ends when the controller has done what a resource asks, or has cleared up after it. Helm runs this as a hook."""

import argparse
import sys
import time

from .kube import Kube, users_path
from .ledger import Ledger
from .names import NO_SUCH_USER, SHUT_OUT
from .web import Failure, Object

# These need a person, unless they come from a resource that is on its way out.
_FINAL = ("AmbiguousUser", "InvalidSpec", "SecretNotOwned", "UserIsShutOut", NO_SUCH_USER)
_GRACE_SECONDS = 15


def _check_ready(kube: Kube, options: argparse.Namespace) -> Object:
    """Returns the condition."""
    item = kube.request("GET", f"{users_path(options.namespace)}/{options.name}")
    status, generation = item.get("status", {}), item["metadata"]["generation"]
    if "ready" in status and "conditions" not in status and options.added_fields:
        sys.exit("The cluster's CRD is an older one, which drops settings of this user; install Gatehouse's.")
    if "ready" not in status or status.get("observedGeneration", generation) != generation:
        raise Failure("Waiting", "the controller has not seen it yet")
    condition: Object = (status.get("conditions") or [{"reason": "Unknown", "message": "see the controller's log"}])[0]
    if not status["ready"]:
        raise Failure(condition["reason"], condition["message"])
    return condition


def _check_shut_out(kube: Kube, options: argparse.Namespace) -> None:
    condition = _check_ready(kube, options)
    if condition["reason"] not in (SHUT_OUT, NO_SUCH_USER):
        sys.exit("The cluster's CRD or controller is an older one, which shuts nobody out; install Gatehouse's.")
    if condition["reason"] == NO_SUCH_USER and options.must_exist:
        raise Failure(NO_SUCH_USER, f"{condition['message']} For someone who never logged in, pass must_exist=False.")


def _check_gone(kube: Kube, options: argparse.Namespace) -> None:
    """This runs before Helm deletes anything, because Helm forgets a release whose last hook fails."""
    try:
        kube.request("DELETE", f"{users_path(options.namespace)}/{options.name}")
    except Failure as failure:
        if failure.status != 404:
            raise
    if f"{options.namespace}/{options.name}" in Ledger(kube, options.home).resources:
        raise Failure("Waiting", "the controller has not expired its key yet; see the controller's log")


def main() -> None:
    checks = {"ready": _check_ready, "shut-out": _check_shut_out, "gone": _check_gone}
    parser = argparse.ArgumentParser()
    parser.add_argument("--home", required=True)
    parser.add_argument("--seconds", type=int, required=True)
    parser.add_argument("--added-fields", action="store_true")
    parser.add_argument("--must-exist", action="store_true")
    parser.add_argument("namespace")
    parser.add_argument("name")
    parser.add_argument("until", choices=checks)
    options, kube, start = parser.parse_args(), Kube(), time.monotonic()
    said, since = "", start
    while True:
        try:
            checks[options.until](kube, options)
            return
        except Failure as failure:
            if said != (message := f"{failure.reason}: {failure}"):
                print(said := message, flush=True)
                since = time.monotonic()
            hopeless = failure.reason in _FINAL and time.monotonic() - since > _GRACE_SECONDS
            if hopeless or time.monotonic() - start > options.seconds:
                sys.exit(1)
        time.sleep(0.5)


if __name__ == "__main__":
    main()
