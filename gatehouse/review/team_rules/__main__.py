"""Runs the rules of the working folder. Its arguments are the file with the review, and the file for the outcome.

The rules have a process of their own, so that those of two revisions each import their own modules, and so that
nothing that a rule prints or changes reaches the report.
"""

import importlib
import os
import pickle
import sys
import traceback
from pathlib import Path

from gatehouse.review.team_rules.location import RULES_FILE
from gatehouse.review.team_rules.outcome import Outcome
from gatehouse.rules import REGISTERED, Review


def main(given: Path, result: Path, search_path: list[str]) -> None:
    review: Review = pickle.loads(given.read_bytes())
    outcome, root, known, opened = Outcome(), Path.cwd(), {*sys.modules}, set[str]()

    def note_file(event: str, arguments: tuple[object, ...]) -> None:
        if event == "open" and isinstance(name := arguments[0], str | os.PathLike):
            opened.add(str(Path(name).absolute()))

    sys.addaudithook(note_file)
    sys.path[:0] = [str(root), *search_path]
    _run_rules(review, root, outcome)
    imported = (vars(module).get("__file__") for name, module in [*sys.modules.items()] if module and name not in known)
    outcome.files = {name for name in (*imported, *opened) if isinstance(name, str) and not name.endswith(".pyc")}
    result.write_bytes(pickle.dumps(outcome))


def _run_rules(given: Review, root: Path, outcome: Outcome) -> None:
    try:
        importlib.import_module(Path(RULES_FILE).stem)
    except (Exception, SystemExit) as error:
        outcome.fail(RULES_FILE, f"does not load, {_cause(error, root)}")
        return
    if not REGISTERED:
        outcome.fail(RULES_FILE, "has no function that is marked with @rule")
    for function in REGISTERED:
        name, review = getattr(function, "__name__", RULES_FILE), Review(given.findings, given.exposure)
        try:
            returned: object = function(review)
        except (Exception, SystemExit) as error:
            outcome.fail(name, f"failed {_cause(error, root)}")
        else:
            if returned is not None:  # the body of a generator or a coroutine has not even run
                outcome.fail(name, f"returned a {type(returned).__name__}, and must call review.block or review.check")
        outcome.objections += [(name, objection) for objection in review.objections]


def _cause(error: BaseException, root: Path) -> str:
    """Gives the last line of the project's own code. It has no absolute path, so that it is the same in every clone."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    message = str(error)
    if isinstance(error, SyntaxError):
        places, message = [*places, (error.filename or "", error.lineno)], error.msg
    own = [f"{file}:{line}" for file, line in places if _is_own(Path(file), root)]
    cause = f"at {own[-1] if own else RULES_FILE} with {type(error).__name__}: {message}"
    return " ".join(cause.replace(f"{root}{os.sep}", "").split()).removesuffix(":")


def _is_own(file: Path, root: Path) -> bool:
    return file.is_relative_to(root) and not file.is_relative_to(sys.prefix)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
