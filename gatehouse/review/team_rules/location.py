"""Says whether a project has rules. A project without any imports nothing else of this package."""

import os
import subprocess
from pathlib import Path

RULES_FILE = "review_rules.py"


def has_rules(root: Path) -> bool:
    """A broken link counts, so that it fails the review and does not turn the rules off."""
    return (root / RULES_FILE).exists() or (root / RULES_FILE).is_symlink()


def had_rules(root: Path, revision: str) -> bool:
    """Also true if git fails, so that the checkout reports why."""
    try:
        return earlier_folder(root, revision) is not None
    except (OSError, subprocess.CalledProcessError):
        return True


def earlier_folder(root: Path, revision: str) -> Path | None:
    """Returns the folder that had the project's rules at `revision`: its own, or that of a project that has gone.

    The second case keeps a change from escaping the rules by moving the project.
    """

    def git(*arguments: str) -> list[str]:
        return os.fsdecode(subprocess.run(["git", *arguments], cwd=root, capture_output=True, check=True).stdout).split(
            "\0"
        )

    top = Path(git("rev-parse", "--show-toplevel")[0].removesuffix("\n"))
    files = git("ls-tree", "-rz", "--name-only", "--full-tree", "--end-of-options", revision)
    folders = [(top / file).parent for file in files if file.rpartition("/")[2] == RULES_FILE]
    if root.resolve() in folders:
        return root
    gone = (each / "cdktf.json" for each in folders if not (each / "cdktf.json").exists())
    return next((file.parent for file in gone if file.relative_to(top).as_posix() in files), None)
