"""The source of the last release, from this repository's history."""

from tests.support.project import ROOT, run

COMMIT = "5af6881"


def check_out(folder):
    """Returns the environment in which an app imports that release instead of the working tree."""
    found = run("git", "archive", "-o", folder / "source.tar", COMMIT, cwd=ROOT, expect=None)
    assert found.returncode == 0, f"this clone lacks the commit {COMMIT}; run `git fetch --unshallow`"
    run("tar", "-xf", "source.tar", "constructs_lib", "gatehouse", cwd=folder)
    return {"PYTHONPATH": str(folder)}
