"""Reads the nginx snippets that only set headers, list addresses or redirect. No value of any other is quoted."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from constructs_lib.checks.errors import ConfigError
from constructs_lib.ingress.options import RouteDefaults
from gatehouse.importing.ingress.notes import Notes, looks_random, may_be_secret
from gatehouse.importing.ingress.route import Redirect

HSTS = "Strict-Transport-Security"
_TOKEN = re.compile(
    r"""\s+|\#[^\n]*|(?P<mark>[;{}])|"(?P<double>(?:\\.|[^"\\])*)"|'(?P<single>(?:\\.|[^'\\])*)'"""
    r"""|(?P<bare>(?:\$\{\w+\}|\\.|[^\s;{\\])+|.)""",
    re.DOTALL,
)
# Every other directive may keep someone out.
_HARMLESS = re.compile(
    r"(access_log|error_log|log_not_found|expires|etag|charset|gzip|brotli|sub_filter|chunked_transfer|keepalive|tcp"
    r"|send_timeout|client_body_(buffer|timeout)|client_header|large_client|server_tokens|http2|more_set_headers"
    r"|more_clear_headers|add_header|(proxy|grpc)_(buffer|busy|cache|connect|cookie|http_version|max_temp|next|read"
    r"|redirect|request_buffering|send|hide_header))\w*"
)
# The request headers that the new controller sets in the same way by itself.
_USUAL = {
    "connection": {"upgrade", "$connection_upgrade", "$http_connection", "keep-alive", ""},
    "upgrade": {"$http_upgrade", "websocket"},
    "host": {"$host", "$http_host", "$best_http_host"},
    "x-forwarded-for": {"$proxy_add_x_forwarded_for", "$remote_addr"},
    "x-forwarded-host": {"$host", "$http_host", "$best_http_host"},
    "x-forwarded-method": {"$request_method"},
    "x-forwarded-port": {"$server_port", "$pass_port"},
    "x-forwarded-proto": {"$scheme", "$pass_access_scheme"},
    "x-real-ip": {"$remote_addr"},
}


@dataclass
class Snippet:
    request_headers: dict[str, str | None] = field(default_factory=dict)
    response_headers: dict[str, str | None] = field(default_factory=dict)
    allow: list[str] = field(default_factory=list)
    redirect: Redirect | None = None


def directives(text: str) -> Iterator[list[str]]:
    """The words of each directive. A block is only its first word and "{"."""
    found: list[str] = []
    depth = 0
    for token in _TOKEN.finditer(text):
        if token["mark"]:
            if not depth and found:
                yield found if token["mark"] == ";" else [found[0], "{"]
            found, depth = [], max(0, depth + (token["mark"] == "{") - (token["mark"] == "}"))
        elif token.lastgroup:
            found.append(re.sub(r"""\\(["'\\])""", r"\1", token[token.lastgroup]))
    if found and not depth:
        yield [found[0], "{"]


def headers_of(snippets: Sequence[Snippet]) -> dict[str, Any]:
    """The arguments for headers. Of two with the same name, the later one counts."""
    return {
        argument: dict(
            {name.lower(): (name, text) for e in snippets for name, text in getattr(e, argument).items()}.values()
        )
        for argument in ("request_headers", "response_headers")
    }


def is_usual(name: str, value: str) -> bool:
    return value.lower() in _USUAL.get(name.lower(), ())


def read_snippet(notes: Notes, name: str) -> Snippet:
    snippet, all_of = Snippet(), list(directives(notes.take(name)))
    access = [each for each in all_of if each[0] in ("allow", "deny")]
    if access[1:] and access[-1] == ["deny", "all"] and all(e[0] == "allow" and len(e) == 2 for e in access[:-1]):
        snippet.allow = [each[1] for each in access[:-1]]
        all_of = [each for each in all_of if each not in access]
    for directive, *given in all_of:
        match directive, given:
            case "more_set_headers" | "more_set_input_headers", _ if _have_no_option(given):
                for header, _, value in (each.partition(":") for each in given):
                    set_header(notes, name, snippet, header.strip(), value.strip(), request="input" in directive)
            case "more_clear_headers" | "more_clear_input_headers" | "proxy_hide_header", _ if _have_no_option(given):
                for header in given:
                    set_header(notes, name, snippet, header.rstrip(": "), "", request="input" in directive)
            case "add_header", [header, value] | [header, value, "always"] if value:
                notes.change("A header from add_header replaces the app's own, and is on error responses too")
                set_header(notes, name, snippet, header, value, request=False)
            case "proxy_set_header" | "grpc_set_header", [header, value]:
                set_header(notes, name, snippet, header, value, request=True)
            case "return", ["301" | "302" | "307" | "308" as status, url] if url.startswith(("http", "$scheme", "/")):
                snippet.redirect = snippet.redirect or redirect_to(url, name, permanent=status in ("301", "308"))
            case "rewrite", [pattern, url, "permanent" | "redirect" as kind] if whole := _whole_url(pattern, url):
                snippet.redirect = snippet.redirect or redirect_to(whole, name, permanent=kind == "permanent")
            case _:
                shown = directive if re.fullmatch("[a-z_0-9]{1,40}", directive) else "unknown"
                if _HARMLESS.fullmatch(directive):
                    notes.leave(name, f"has the directive {shown}, which no argument says; do without it")
                else:
                    notes.leave(name, f"has the directive {shown}, which may keep someone out", guard=True)
    return snippet


def _have_no_option(given: list[str]) -> bool:
    return not any(each.startswith("-") or each == "{" for each in given)


def _whole_url(pattern: str, url: str) -> str:
    """The URL of a rewrite that takes every path, with `$request_uri` for that path."""
    group = {"(.*)": "$1", "(/.*)": "$1", "/(.*)": "/$1", "": "", ".*": "", "/": "", "/.*": ""}
    kept = group.get(pattern.removeprefix("^").removesuffix("$"))
    if kept is None or not url.startswith(("http", "$scheme")):
        return ""
    url = url.removesuffix("?")
    return url.removesuffix(kept) + "$request_uri" if kept and url.endswith(kept) else url


def redirect_to(url: str, source: str, *, permanent: bool) -> Redirect:
    keeps = url.endswith("$request_uri")
    url = ("$scheme://$host" if url.startswith("/") else "") + url.removesuffix("$request_uri")
    return Redirect(url, permanent, keeps, source, whole_path=keeps)


def set_header(notes: Notes, source: str, snippet: Snippet, header: str, value: str, *, request: bool) -> None:
    """A request header that is left over is a guard, because a client could then send its own."""
    if request and is_usual(header, value):
        return
    argument, literal = "request_headers" if request else "response_headers", value.replace("${literal_dollar}", "$")
    shown = header if re.fullmatch(r"[-\w*]{1,60}", header, re.ASCII) else "with an odd name"
    is_hidden = may_be_secret(header, value) or (request and looks_random(value))
    if is_hidden and not header.lower().startswith("access-control-"):
        notes.leave(source, f"sets the header {shown}, whose value may be a secret", guard=request)
    elif "$" in value.replace("${literal_dollar}", ""):
        risk = "; a client could now send it" if request else "; have the app set it"
        notes.leave(source, f"sets the header {shown} from a variable of nginx{risk}", guard=request)
    elif not _is_settable(argument, header, literal or None):
        notes.leave(source, f"sets the header {shown}, which a route cannot set to that value", guard=request)
    else:
        headers = snippet.request_headers if request else snippet.response_headers
        for same in [each for each in headers if each.lower() == header.lower()]:
            del headers[same]
        headers[header] = literal or None


@cache
def _is_settable(argument: str, header: str, value: str | None) -> bool:
    given: dict[str, Any] = {argument: {header: value}}
    try:
        RouteDefaults(**given)
    except ConfigError:
        return False
    return True
