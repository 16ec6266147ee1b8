"""The ways into a cluster that need no kubeconfig."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from constructs_lib.checks.annotations import type_of
from constructs_lib.checks.errors import Problems, value_problems
from constructs_lib.checks.tokens import is_token

EXEC_API_VERSIONS = ("client.authentication.k8s.io/v1beta1", "client.authentication.k8s.io/v1")


@dataclass(frozen=True, kw_only=True)
class InCluster:
    """The service account of the pod in which Terraform and the `gatehouse` command run.

    Args:
        host: The API server's URL. Give its address if the pod does not use the cluster's DNS.
            Default: "https://kubernetes.default.svc".
        folder: The absolute path of the folder with the account's `token` and `ca.crt`.
            Default: "/var/run/secrets/kubernetes.io/serviceaccount".
    """

    host: str = "https://kubernetes.default.svc"
    folder: str | os.PathLike[str] = "/var/run/secrets/kubernetes.io/serviceaccount"

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            if is_token(self.host) or is_token(os.fspath(self.folder)):
                problems.add("takes no token; write host and folder as text, or use Credentials")
            elif not Path(self.folder).is_absolute():
                problems.add(f"folder is {os.fspath(self.folder)!r}; give an absolute path")
            _check_host(problems, self.host)


@dataclass(frozen=True)
class ExecPlugin:
    """A program that prints a short-lived credential, as in the `exec` entry of a kubeconfig.

    Args:
        command: The program: a name on PATH, or an absolute path.
        args: Its arguments, each of which may be a CDKTF token. Default: none.
        env: Variables that it gets beside those of the command that runs it. Default: none.
        api_version: The version of the ExecCredential that it prints. Default: "client.authentication.k8s.io/v1beta1".
    """

    command: str
    args: Sequence[str] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, hash=False, repr=False)
    api_version: str = EXEC_API_VERSIONS[0]

    def __post_init__(self) -> None:
        with Problems("ExecPlugin") as problems:
            _check_text(problems, "command", self.command)
            if isinstance(self.command, str) and "/" in self.command and not self.command.startswith(("/", "${")):
                problems.add("command is a relative path, but Terraform runs in another folder; give an absolute one")
            if isinstance(self.args, str | bytes) or not isinstance(self.args, Sequence):
                problems.add(f"args is {type_of(self.args)}; pass a list with one string for each argument")
            else:
                object.__setattr__(self, "args", tuple(self.args))
                if not all(isinstance(each, str) for each in self.args):
                    problems.add("args has an item that is not a string; write each as one")
            object.__setattr__(self, "env", problems.keyed("env", self.env))
            if not all(isinstance(each, str) for pair in self.env.items() for each in pair):
                problems.add("env has a name or value that is not a string; write each as one")
            problems.choice("api_version", self.api_version, EXEC_API_VERSIONS)


@dataclass(frozen=True, kw_only=True)
class Credentials:
    """An API server and one way to log in to it. Each text may be a CDKTF token, such as another resource's output.

    Args:
        host: The API server's URL, which starts with `https://`.
        ca_certificate: The PEM text of the authority that signed the server's certificate. Default: the system's
            authorities.
        token: A bearer token. Default: none.
        client_certificate: The PEM text of a client certificate. Default: none.
        client_key: The PEM text of that certificate's key. Default: none.
        exec: A program that prints the credential. Default: none.
    """

    host: str
    ca_certificate: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    client_certificate: str | None = field(default=None, repr=False)
    client_key: str | None = field(default=None, repr=False)
    exec: ExecPlugin | None = None

    def __post_init__(self) -> None:
        # No message quotes a value, as any of them may be a secret in the wrong place.
        with Problems("Credentials") as problems:
            _check_host(problems, self.host)
            if self.token is not None:
                _check_text(problems, "token", self.token)
            for name in ("ca_certificate", "client_certificate", "client_key"):
                text = getattr(self, name)
                known = text is not None and _check_text(problems, name, text) and not is_token(text)
                if known and "-----BEGIN " not in text:
                    problems.add(f"{name} is not PEM text; pass the file's content, and decode it if it is base64")
            if not isinstance(self.exec, ExecPlugin | None):
                problems.add(f"exec is {type_of(self.exec)}; pass an ExecPlugin")
            if (self.client_certificate is None) != (self.client_key is None):
                problems.add("client_certificate and client_key belong together; pass both")
            ways = (self.token, self.client_certificate or self.client_key, self.exec)
            if (count := sum(way is not None for way in ways)) != 1:
                problems.add(f"has {count} ways to log in; pass one of token, client_certificate with its key, or exec")


def _check_text(problems: Problems, name: str, value: object) -> bool:
    if not (fits := isinstance(value, str) and bool(value)):
        problems.add(f"{name} is {'empty' if value == '' else type_of(value)}; pass text, or a CDKTF token for it")
    return fits


def _check_host(problems: Problems, host: str) -> None:
    if not _check_text(problems, "host", host) or is_token(host):
        return
    try:
        url = urlsplit(host)
        fits = url.scheme == "https" and url.hostname and url.port != 0 and "@" not in url.netloc and not url.query
    except ValueError:
        fits = False
    if not fits:
        problems.add("host is not a URL like https://192.0.2.1:6443; it needs https://, and takes no user or query")
