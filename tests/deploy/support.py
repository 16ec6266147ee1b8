"""Runs `gatehouse deploy` as a terminal does, and looks at what it leaves behind."""

import os
import subprocess
import sys
import time

import psutil


def private_temp(project):
    """Gives the command a temporary folder of its own, so that a test sees what it keeps there."""
    (folder := project.folder / "tmp").mkdir(exist_ok=True)
    project.env["TMPDIR"] = str(folder)
    return folder


def saved_plans(project):
    return list((project.folder / "tmp").rglob("*.plan"))


def log_of(project):
    return (project.folder / "cdktf.out/gatehouse-deploy.log").read_text()


class Running:
    """The command in a process group of its own. `stdin` may be a terminal."""

    def __init__(self, project, *arguments, stdin=subprocess.DEVNULL):
        self.text, self._started = "", time.monotonic()
        self.process = subprocess.Popen(
            [sys.executable, "-m", "gatehouse", "deploy", *arguments],
            cwd=project.folder,
            env={**os.environ, **project.env},
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate(timeout=300)

    def read_until(self, wanted=None):
        """Prints what arrives with its time, which `pytest -rP` shows."""
        while (wanted is None or wanted not in self.text) and (chunk := self.process.stdout.read1().decode()):
            print(f"[{time.monotonic() - self._started:3.0f} s] {chunk}", end="")
            self.text += chunk
        assert wanted is None or wanted in self.text, self.text

    def finish(self, expect):
        self.read_until()
        assert self.process.wait() == expect, self.text
        assert "Traceback" not in self.text
        return self.text

    def signal_group(self, number):
        os.killpg(self.process.pid, number)

    def terraform(self):
        (found,) = [child for child in psutil.Process(self.process.pid).children() if "apply" in child.cmdline()]
        return found
