"""Ends when a certificate is issued, and fails if it is not. Helm runs this as a hook."""

import argparse
import sys
import time
from typing import Any

from .api import call
from .pending import Pending, is_issued, path_of, pending

_LOAD_SECONDS = 3  # Traefik reads a changed Secret within two


def _listed(path: str) -> Any:
    return call(path)["items"]


def _state(namespace: str, name: str) -> Pending | None:
    try:
        certificate = call(f"{path_of(namespace, 'certificates')}/{name}")
        return None if is_issued(certificate) else pending(certificate, _listed)
    except OSError as error:
        return Pending([f"The Certificate {namespace}/{name} cannot be read: {error}"])


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=int, required=True)
    parser.add_argument("namespace")
    parser.add_argument("name")
    options, start = parser.parse_args(), time.monotonic()
    said = None
    while state := _state(options.namespace, options.name):
        if state != said:
            print(*state.reasons, sep="\n", flush=True)
            said = state
        if state.failed:
            print(f"To try again now, run: cmctl renew -n {options.namespace} {options.name}")
        if state.failed or time.monotonic() - start > options.seconds:
            sys.exit(1)
        time.sleep(1)
    time.sleep(_LOAD_SECONDS if said else 0)


if __name__ == "__main__":
    main()
