"""Prepares the server's files, or keeps them current."""

import os
import sys
import time
from pathlib import Path

from .reloading import Reloader


def main() -> None:
    reloader = Reloader(Path(os.environ["HEADSCALE_CONFIG"]))
    if sys.argv[1:] == ["prepare"]:
        reloader.prepare()
        return
    said = None
    while True:
        if (report := reloader.step()) != said:
            print(said := report, flush=True)
        time.sleep(0.5)


if __name__ == "__main__":
    main()
