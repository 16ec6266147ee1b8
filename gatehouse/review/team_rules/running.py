"""Runs the rules of the working tree and those of a revision, and finds the files in which they differ."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gatehouse.review.sources.code import check_out, own_search_path
from gatehouse.review.team_rules.location import RULES_FILE, earlier_folder, has_rules
from gatehouse.review.team_rules.outcome import Outcome
from gatehouse.rules import Review

MAX_SECONDS = 60
_STANDARD_ERROR = 2  # what a rule prints must not end up in the JSON


def run_rules(review: Review, root: Path, search_path: Sequence[str] = ()) -> Outcome:
    outcome = Outcome(files={str(root / RULES_FILE)})
    if not has_rules(root):
        return outcome
    with tempfile.TemporaryDirectory(prefix="gatehouse-") as scratch:
        given, result = Path(scratch, "review"), Path(scratch, "outcome")
        given.write_bytes(pickle.dumps(review))
        command = [sys.executable, "-P", "-B", "-m", "gatehouse.review.team_rules", given, result, *search_path]
        try:
            done = subprocess.run(
                list(map(str, command)), cwd=root, stdin=subprocess.DEVNULL, stdout=_STANDARD_ERROR, timeout=MAX_SECONDS
            )
        except subprocess.TimeoutExpired:
            outcome.fail(RULES_FILE, f"did not finish in {MAX_SECONDS} s")
            return outcome
        try:
            finished: Outcome = pickle.loads(result.read_bytes())
        except (OSError, EOFError, ImportError, pickle.UnpicklingError):
            outcome.fail(RULES_FILE, f"ended with the code {done.returncode}, and gave no result")
            return outcome
    return Outcome(finished.objections, finished.files | outcome.files)


def run_earlier_rules(review: Review, root: Path, revision: str, current: Outcome) -> tuple[Outcome, list[str]]:
    """Returns what the rules of `revision` say, and the files of either side's rules that differ from it."""
    with tempfile.TemporaryDirectory(prefix="gatehouse-") as name:
        scratch = Path(name).resolve()
        repository, tree = check_out(root, revision, scratch), scratch / "tree"
        folder = earlier_folder(root, revision) or root
        earlier = run_rules(review, tree / folder.relative_to(repository), own_search_path(repository, tree))
        used = _inside(repository, current) | _inside(tree, earlier)
        return earlier, sorted(str(file) for file in used if _content(tree / file) != _content(repository / file))


def _inside(top: Path, outcome: Outcome) -> set[Path]:
    """Leaves out the installed packages, which are often in a folder of the project."""
    files = (Path(name) for name in outcome.files if Path(name).is_relative_to(top))
    installed = [Path(each) for each in (sys.prefix, sys.base_prefix) if not top.is_relative_to(each)]
    return {file.relative_to(top) for file in files if not any(map(file.is_relative_to, installed))}


def _content(file: Path) -> bytes | None:
    try:
        return file.read_bytes() if file.is_file() else None
    except OSError:
        return None
