"""Files from a git repository, read at synth."""

import os
import re
import subprocess
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

from constructs_lib.checks.arguments import short_hash
from constructs_lib.checks.errors import ConfigError, ConfigWarning, shown, value_problems
from constructs_lib.checks.tokens import is_token

TIMEOUT_SECONDS = 300
_COMMIT = re.compile(r"[0-9a-f]{40}")
_EXACT_BYTES = "* -text -filter -ident -working-tree-encoding\n"  # whatever this machine's git is set to convert


@dataclass(frozen=True)
class GitSource:
    """The files of a git repository, read at synth.

    Args:
        address: Any address that `git fetch` accepts. Credentials come from git's own configuration.
        ref: A full commit id, which is fetched once, or a branch or tag, which is fetched at every synth.
    """

    address: str | os.PathLike[str]
    ref: str

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            # The address is never quoted back, as it may hold a password.
            if not isinstance(self.address, str | os.PathLike) or not self.address or is_token(self.address):
                problems.add("address must be a URL or a path that is known at synth")
            elif re.match(r"https?://(?:[^/]*:[^/]*@|.*\?)", os.fspath(self.address)):
                problems.add("its address holds credentials; give them to git's credential helper instead")
            if not isinstance(self.ref, str) or not re.fullmatch(r"\w[-\w./@+]*", self.ref):
                problems.add(f"ref is {shown(self.ref)}; give a full commit id, a tag or a branch")

    def checkout(self) -> Path:
        """Fetches the files into the user's cache, and returns their folder."""
        home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().absolute()
        cache = home / "gatehouse/git" / short_hash(os.fspath(self.address))  # so that a wrong address fails here too
        if _COMMIT.fullmatch(self.ref) and (cache / self.ref).is_dir():
            return cache / self.ref
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                commit = self._fetch(Path(scratch), cache)
        except OSError as error:
            raise ConfigError(f"GitSource: {error}; it needs git, and a writable $XDG_CACHE_HOME") from None
        if commit != self.ref:
            message = f"GitSource: {self.ref} can move, and the plan with it; pin it with ref={commit!r}"
            warnings.warn(message, ConfigWarning, stacklevel=2)
        return cache / commit

    def _fetch(self, scratch: Path, cache: Path) -> str:
        repository, files = scratch / "git", scratch / "files"
        self._git(repository, "init", "--bare", "--template=")
        self._git(repository, "fetch", "--depth=1", "--no-tags", "--", os.fspath(self.address), self.ref)
        commit = self._git(repository, "rev-parse", "FETCH_HEAD^{commit}")
        for folder in (files, repository / "info"):
            folder.mkdir()
        (repository / "info/attributes").write_text(_EXACT_BYTES, encoding="utf-8")
        self._git(repository, f"--work-tree={files}", "read-tree", "--reset", "-u", commit)
        try:
            files.rename(cache / commit)
        except OSError:
            if not (cache / commit).is_dir():
                raise
        return commit

    def _git(self, repository: Path, *arguments: str) -> str:
        # In a git hook, these name the user's own index and objects.
        inherited = ("GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
        env = {name: value for name, value in os.environ.items() if name not in inherited}
        try:
            result = subprocess.run(
                ["git", *arguments],
                env={**env, "GIT_DIR": str(repository), "GIT_TERMINAL_PROMPT": "0"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise ConfigError(f"GitSource: git took more than {TIMEOUT_SECONDS} s; check the address") from None
        if result.returncode:
            reason = re.sub(r"\w+://[^\s']+", "the address", result.stderr.strip().partition("\n")[0])
            raise ConfigError(
                f"GitSource: cannot fetch {self.ref} ({reason}); check the address, and give a full commit id, "
                "a tag or a branch"
            )
        return result.stdout.strip()
