"""Says whether a project has rules. A project without any imports nothing else of this package."""

import subprocess
from pathlib import Path

RULES_FILE = "review_rules.py"


def has_rules(root: Path) -> bool:
    """A broken link counts, so that it fails the review and does not turn the rules off."""
    return (root / RULES_FILE).exists() or (root / RULES_FILE).is_symlink()


def had_rules(root: Path, revision: str) -> bool:
    """Also true if git fails, so that the checkout reports why."""
    try:
        listed = subprocess.run(
            ["git", "ls-tree", "--end-of-options", revision, RULES_FILE], cwd=root, capture_output=True
        )
    except OSError:
        return True
    return bool(listed.returncode or listed.stdout)
