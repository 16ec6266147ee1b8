"""Writes the files of `starter/` into a new project."""

import json
import re
import secrets
import shutil
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from gatehouse.errors import CommandError
from gatehouse.tools.pins import CDKTN, Cli

STARTER = Path(__file__).with_name("starter")
_ADDED_FOR_CDKTN = {
    "requirements.txt": f"cdktn=={CDKTN}\n",
    "__init__.py": "\nimport cdktn  # noqa: F401 - Gatehouse follows the package that is imported before it\n",
    "pyproject.toml": '\n[tool.mypy]\nalways_true = ["USES_CDKTN"]  # so that mypy sees the constructs as cdktn ones\n',
}
_NAME_IT = "name a wheel, a checkout or a git+URL of Gatehouse with --source"


def write_project(folder: Path, source: str | None, cli: Cli) -> str:
    """Returns the project's requirement for Gatehouse. It is never a bare name, which may be another package's."""
    requirement, wheel = _requirement(source or _installed_from())
    name = re.sub(r"[^a-z0-9]+", "-", folder.resolve().name.lower())[:30].strip("-") or "edge"
    unique = f"{name}-{secrets.token_hex(3)}"  # two projects with one name would share a state
    files = {
        folder / re.sub(r"^dot-", ".", str(file.relative_to(STARTER))): file
        for file in STARTER.rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    try:
        if folder.exists() and (found := sorted(each.name for each in folder.iterdir() if each.name != ".git")):
            raise CommandError(f"{folder} already has {found[0]}; name a folder that is new or empty")
        for path, file in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            text = _text_for(cli, file).replace("PROJECT_NAME", name).replace("PROJECT_ID", unique)
            path.write_text(text.replace("GATEHOUSE_SOURCE", requirement), encoding="utf-8")
        if wheel:
            (folder / "vendor").mkdir()
            shutil.copyfile(wheel, folder / requirement)
    except OSError as error:
        raise CommandError(f"cannot write {error.filename}: {error.strerror}; name another folder") from None
    return requirement


def _text_for(cli: Cli, file: Path) -> str:
    """The starter is written for cdktf. CDK Terrain keeps the names cdktf.json and cdktf.out."""
    text = file.read_text(encoding="utf-8")
    if cli is Cli.cdktn:
        return re.sub(r"\bcdktf\b(?!\.)", cli, text) + _ADDED_FOR_CDKTN.get(file.name, "")
    return text


def _installed_from() -> str:
    """Returns the source that the installer recorded (PEP 610). A package from an index has no such record."""
    records = (each.read_text("direct_url.json") for each in metadata.distributions(name="gatehouse"))
    if (text := next(filter(None, records), None)) is None:
        raise CommandError(f"this Gatehouse does not know where it was installed from; {_NAME_IT}")
    record = json.loads(text)
    folder = f"#subdirectory={record['subdirectory']}" if "subdirectory" in record else ""
    if control := record.get("vcs_info"):
        return f"{control['vcs']}+{record['url']}@{control['commit_id']}{folder}"
    return f"{record['url']}{folder}"


def _requirement(source: str) -> tuple[str, Path | None]:
    """A wheel on this machine is copied into the project, so that colleagues and CI have it too."""
    if re.match(r"git\+file:///\S+\Z", source):
        return source, None  # an older pip takes no name before an address that has no host
    if re.match(r"(git\+\w+|https)://\S+\Z", source):
        if re.match(r"[\w+]*https?://(?!\$\{\w+\}(:\$\{\w+\})?@)[^/]*@|[\w+]+://[^/]*:(?!\$\{)[^/]*@", source):
            raise CommandError(
                "the source's address holds a password or a token, which would be committed; leave that out"
            )
        return f"gatehouse @ {source}", None
    path = Path(url2pathname(urlsplit(source).path) if source.startswith("file:") else source).expanduser().resolve()
    if path.is_file() and re.fullmatch(r"gatehouse-[-\w.+]+\.(whl|tar\.gz)", path.name):
        return f"./vendor/{path.name}", path
    if (path / "constructs_lib").is_dir():
        return f"gatehouse @ {path.as_uri()}", None
    raise CommandError(f"there is no Gatehouse at {path}; {_NAME_IT}")
