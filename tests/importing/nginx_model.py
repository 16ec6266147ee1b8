"""Which Ingress gets a request from ingress-nginx, and what guards it. It shares no code with the importer.

It follows getBackendServers, updateServerLocations and buildLocation in ingress-nginx v1.15.1.
"""

import re

PREFIX = "nginx.ingress.kubernetes.io/"
_ARGUMENTS = {
    "allowlist-source-range": "allow",
    "whitelist-source-range": "allow",
    "auth-type": "auth",
    "auth-url": "auth",
    "limit-rps": "rate_limit",
    "limit-rpm": "rate_limit",
}
_WITHOUT_ARGUMENT = ("denylist-source-range", "limit-connections", "enable-modsecurity", "modsecurity-snippet")
_CLOSING = re.compile(r"\b(deny|internal|auth_\w+|return\s+4\d\d|\w+_by_lua\w*)\b")


def annotation(ingress, name):
    return str((ingress["metadata"].get("annotations") or {}).get(PREFIX + name, ""))


def rules(ingresses, default_host):
    """Each host, path and path type, with its Ingress."""
    for ingress in sorted(
        ingresses, key=lambda each: (each["metadata"].get("namespace", ""), each["metadata"].get("name", ""))
    ):
        for rule in ingress.get("spec", {}).get("rules") or () if annotation(ingress, "canary") != "true" else ():
            for each in (rule.get("http") or {}).get("paths", ()):
                yield rule.get("host") or default_host, each.get("path") or "/", each.get("pathType"), ingress


def winner(all_rules, host, request):
    own = [each for each in all_rules if each[0] == host]
    own = own or [each for each in all_rules if each[0] == "*." + host.partition(".")[2]]

    def is_regex(path, ingress):
        return annotation(ingress, "use-regex") == "true" or annotation(ingress, "rewrite-target") not in ("", path)

    locations = []
    for _, path, kind, ingress in own:
        if kind == "Prefix" and path != "/" and not is_regex(path, ingress):
            locations.append((path.removesuffix("/") + "/", False, ingress))
            if not any(each[1:3] == (path, "Exact") for each in own):
                locations.append((path, True, ingress))
        else:
            locations.append((path, kind == "Exact", ingress))
    locations.sort(key=lambda each: (len(each[0]), each[0]), reverse=True)
    if any(is_regex(path, ingress) for _, path, _, ingress in own):
        return next((ingress for path, _, ingress in locations if re.match(path, request, re.IGNORECASE)), None)
    exact = [ingress for path, is_exact, ingress in locations if is_exact and path == request]
    if not exact and any(path == request + "/" for path, _, _ in locations):
        return None  # nginx redirects to that location
    starting = [ingress for path, is_exact, ingress in locations if not is_exact and request.startswith(path)]
    return next(iter(exact + starting), None)


def guards(all_rules, host, ingress):
    """The arguments that a request needs, where "undecided" stands for a guard that has none."""
    found = {argument for name, argument in _ARGUMENTS.items() if annotation(ingress, name)}
    neighbours = [each[3] for each in all_rules if each[0] == host]
    snippets = [annotation(ingress, "configuration-snippet"), *(annotation(e, "server-snippet") for e in neighbours)]
    if any(annotation(ingress, name) not in ("", "false") for name in _WITHOUT_ARGUMENT) or any(
        map(_CLOSING.search, snippets)
    ):
        found.add("undecided")
    return found | {"client_ca" for each in neighbours if annotation(each, "auth-tls-secret")}


def requests(all_rules):
    """Each path with the spellings around it."""
    starts = {re.match(r"[-\w/]*", path)[0].rstrip("/") for _, path, _, _ in all_rules}
    paths = {spelt + end for start in starts for spelt in (start, start.upper()) for end in ("", "/", "/x", "x", "/1")}
    return [
        (host.replace("*", "any"), path)
        for host in sorted({each[0] for each in all_rules})
        for path in sorted(paths)
        if path.startswith("/")
    ]
