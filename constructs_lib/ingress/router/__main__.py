"""Keeps Traefik's folder of routes current."""

import json
import logging
import signal
import sys
import tempfile
import time
from pathlib import Path

from constructs_lib.ingress.router import classes, readiness
from constructs_lib.ingress.router.cluster import Cluster
from constructs_lib.ingress.router.translation import Translation
from constructs_lib.routing import traefik

_LIVE = Path(traefik.LIVE_FOLDER)
_ROUTES = _LIVE / "routes.yaml"
_READY = _LIVE / "work/ready"  # outlives a restart of this program
_GATHER_SECONDS = 0.05  # Helm writes a release's objects one by one
_PATIENCE_SECONDS = 1.0  # how long a route may wait for an object that is on its way, before it is closed


def write(text: str) -> None:
    """Traefik must never read half a file."""
    partial = _READY.with_name("partial")
    partial.write_text(text, encoding="ascii")
    partial.replace(_ROUTES)


class Router:
    def __init__(self, settings: traefik.RouterSettings) -> None:
        self._settings, self._cluster = settings, Cluster(settings["selector"])
        self._written, self._logged = "", set[str]()
        self._problems: set[str] = set()
        self._certificate: dict[str, str] | None = None

    def run(self) -> None:
        while True:
            translation = self._translated()
            self._problems, self._certificate, errors = translation.problems, translation.certificate, None
            if not _READY.exists():
                errors = readiness.errors()
                if errors == [] and not translation.fatal:
                    _READY.touch()
            readiness.add_routers(translation.config, ready=_READY.exists())
            text = traefik.as_dynamic_file(translation.config.sections)
            if text != self._written or not _READY.exists():  # a Traefik that is starting can miss a change
                write(text)
                self._written = text
            self._log({*translation.problems, *(errors or ())})
            self._cluster.wait(3600 if _READY.exists() else 0.25)
            time.sleep(_GATHER_SECONDS)

    def _translated(self) -> Translation:
        translation = Translation(self._cluster.snapshot(), self._settings, self._certificate)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._written and translation.problems - self._problems:
            if not self._cluster.wait(deadline - time.monotonic()):
                break
            translation = Translation(self._cluster.snapshot(), self._settings, self._certificate)
        return translation

    def _log(self, problems: set[str]) -> None:
        for problem in sorted(problems - self._logged):
            logging.error("%s", problem)
        for problem in sorted(self._logged - problems):
            logging.info("No longer so: %s", problem)
        self._logged = problems


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # a container's first process has no default handler
    _READY.parent.mkdir(exist_ok=True)
    tempfile.tempdir = str(_READY.parent)  # the container's only writable folder, and one that is in memory
    settings: traefik.RouterSettings = json.loads(Path(traefik.FOLDER, traefik.SETTINGS_FILE).read_bytes())
    classes.serve(settings["class_name"], settings["classes_port"])
    Router(settings).run()


if __name__ == "__main__":
    main()
