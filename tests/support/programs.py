"""Real programs that the tools do not have: from the folder in GATEHOUSE_PROGRAMS, or from Debian's packages."""

import re

import pytest
from filelock import FileLock

from gatehouse.cluster.sources import PROGRAMS_VARIABLE, Sources, programs_folder
from gatehouse.tools import Tools, system
from tests.support.project import run


def program(name):
    """Its path, or None if that folder lacks it."""
    return Sources(programs=programs_folder()).program(name)


def needs(*names):
    """A mark that skips a test without these programs."""
    missing = [name for name in names if not program(name)]
    return pytest.mark.skipif(bool(missing), reason=f"{PROGRAMS_VARIABLE} does not name a folder with {missing}")


def from_debian(package, path):
    """The start of a command line that runs the program at `path` in the package, with the libraries that it needs."""
    cache, folder = Tools.find().cache / "apt-tests", Tools.find().root / package
    with FileLock(Tools.find().root / "apt-tests.lock"):
        if not (folder / "done").exists():
            folder.mkdir(exist_ok=True)
            system.unpack([package], cache, folder)
            plan = run("apt-get", "-c", cache / "apt.conf", "--simulate", "--no-install-recommends", "install", package)
            if libraries := re.findall(r"(?m)^Inst (lib\S+|\S+-libs) ", plan.stdout):
                system.unpack(libraries, cache, folder)
            (folder / "done").touch()
    libraries = ":".join(map(str, [*folder.glob("usr/lib/*-linux-*"), *folder.glob("lib/*-linux-*")]))
    return ["/usr/bin/env", f"LD_LIBRARY_PATH={libraries}", folder / path]
