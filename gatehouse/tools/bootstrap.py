"""Makes the virtual environment for the Makefile. It runs before anything is installed, so it imports no package.

Usage: bootstrap.py STAMP INPUT..., where STAMP is a file at the top of the environment.
"""

import fcntl
import os
import subprocess
import sys
from pathlib import Path


def main(stamp: Path, inputs: list[Path]) -> None:
    venv = stamp.parent.absolute()
    venv.parent.mkdir(exist_ok=True)
    with (venv.parent / "venv.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stamp.exists() and all(stamp.stat().st_mtime >= path.stat().st_mtime for path in inputs):
            return  # another make did the work while this one waited
        print("Installing the Python packages", flush=True)
        python = venv / "bin/python"
        # Over the environment of another Python, venv would leave a mixture of the two.
        anew = [] if python.resolve() == Path(sys.executable).resolve() else ["--clear"]
        if subprocess.run([sys.executable, "-m", "venv", *anew, venv]).returncode:
            sys.exit("error: Python cannot make a virtual environment; on Debian and Ubuntu, install python3-venv")
        pip = [str(python), "-m", "pip", "install", "--disable-pip-version-check", "--no-compile", "-e", ".[dev]"]
        if subprocess.run(pip, env={"PIP_CACHE_DIR": str(venv.parent / "cache/pip"), **os.environ}).returncode:
            sys.exit("error: pip could not install the requirements; fix what it reports above, and run make again")
        # pip would compile on one core. As with pip, a file that is not valid Python is no error.
        subprocess.run([python, "-W", "ignore", "-m", "compileall", "-qq", "-j", "0", venv / "lib"])
        stamp.touch()


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(argument) for argument in sys.argv[2:]])
