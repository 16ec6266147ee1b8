"""Where a Helm chart comes from."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from constructs_lib.checks.errors import ConfigError, Problems, checks_types, shown, value_problems
from constructs_lib.checks.files import user_path
from constructs_lib.checks.tokens import is_token
from constructs_lib.kube.git import GitSource

_EXACT_VERSION = re.compile(r"v?\d+\.\d+\.\d+(?:[-+][-+.0-9A-Za-z]+)?")


@dataclass(frozen=True, kw_only=True)
class Chart:
    """A Helm chart at one exact version. Make one with `repository`, `oci`, `git` or `folder`.

    Args:
        name: The chart's name.
        url: The repository or OCI registry that has it. Default: none, for a chart on disk.
        version: Its exact version. Default: none, for a chart on disk.
        path: The folder of a chart on disk. Default: none.
    """

    name: str
    url: str | None = None
    version: str | None = None
    path: Path | None = None

    def __post_init__(self) -> None:
        with value_problems(self):
            pass

    @classmethod
    def repository(cls, url: str, name: str, version: str) -> "Chart":
        """A chart in a classic Helm repository.

        Args:
            url: The repository's address, such as "https://charts.example.com". It must not hold credentials.
            name: The chart's name, without its repository.
            version: An exact version, such as "1.2.3".
        """
        with Problems(f"chart {shown(name)}").check_types(cls.repository, locals()) as problems:
            _check_source(problems, url, ("https://", "http://"), version)
            if not is_token(name) and not (isinstance(name, str) and re.fullmatch(r"\w[-\w.]*", name, re.ASCII)):
                problems.add("that is not a chart's name; give the name alone, without its repository")
        return cls(name=name, url=url, version=version)

    @classmethod
    def oci(cls, reference: str, version: str) -> "Chart":
        """A chart in an OCI registry.

        Args:
            reference: The chart's address, such as "oci://registry.example.com/charts/app".
            version: An exact version, such as "1.2.3".
        """
        url, _, name = str(reference).rpartition("/")
        with Problems(f"chart {shown(name.rpartition('@')[2])}").check_types(cls.oci, locals()) as problems:
            _check_source(problems, url, ("oci://",), version)
            if not name or ":" in name:
                problems.add("the reference must end with the chart's name; give the version as the second argument")
        return cls(name=name, url=url, version=version)

    @classmethod
    @checks_types
    def git(cls, address: str | os.PathLike[str], ref: str, path: str = ".") -> "Chart":
        """A chart in a git repository. It is fetched at synth, in the same way as a `GitSource`.

        Args:
            address: Any address that `git fetch` accepts.
            ref: A full commit id, a tag or a branch.
            path: The chart's folder in the repository. Default: ".".
        """
        root = GitSource(address, ref).checkout().resolve()
        folder = Path(os.path.realpath(root / user_path("Chart.git: path", path)))
        if not folder.is_relative_to(root) or not (folder / "Chart.yaml").is_file():
            found = ", ".join(sorted(str(file.parent.relative_to(root)) for file in root.rglob("Chart.yaml"))[:10])
            raise ConfigError(
                f"chart {shown(path)}: there is no Chart.yaml there at {ref}; it has {found or 'no chart'}"
            )
        for link in folder.rglob("*"):  # Helm would put the file that it leads to into the release
            if link.is_symlink() and not Path(os.path.realpath(link)).is_relative_to(folder):
                raise ConfigError(f"chart {shown(path)}: {link.relative_to(root)} leads out of the chart; copy it in")
        return cls(name=folder.name, path=folder)

    @classmethod
    @checks_types
    def folder(cls, path: str | os.PathLike[str]) -> "Chart":
        """A chart on disk. It is copied into the stack at synth, so an edit to it shows in the plan.

        Args:
            path: The folder that has its Chart.yaml.
        """
        folder = user_path("Chart.folder: path", path).resolve()
        if not (folder / "Chart.yaml").is_file():
            raise ConfigError(f"chart {shown(str(path))}: there is no Chart.yaml in {folder}; name the chart's folder")
        return cls(name=folder.name, path=folder)


def check_chart(problems: Problems, chart: object) -> None:
    if not isinstance(chart, Chart):
        problems.add(f"chart is {shown(chart)}; use Chart.repository, Chart.oci, Chart.git or Chart.folder")


def _check_source(problems: Problems, url: str, schemes: tuple[str, ...], version: str) -> None:
    # The address is never quoted back, as it may hold a password.
    if not is_token(url) and not str(url).startswith(schemes):
        problems.add(f"its address must start with {' or '.join(schemes)} and name a host")
    elif re.match(r"\w+://[^/]*@", url):
        problems.add("its address holds credentials, which would be stored in the state; log in with helm instead")
    if not is_token(version) and not (isinstance(version, str) and _EXACT_VERSION.fullmatch(version)):
        problems.add(f"version is {shown(version)}; pin an exact one such as '1.2.3', so that plans repeat")
