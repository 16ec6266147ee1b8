"""No request that ingress-nginx guards gets through an imported route without that guard."""

import json
import os
import random
import re
from collections import Counter
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from constructs_lib import ClusterStack, ConfigError, synthesize
from gatehouse.project import declared_stack
from gatehouse.verify.against.old_routes import old_questions, old_routes
from gatehouse.verify.against.old_routes import serving as serving_before
from gatehouse.verify.against.questions import plain_question
from gatehouse.verify.against.unseen import unseen_differences
from tests.conftest import SHARED
from tests.importing import nginx_model
from tests.importing.ingresses import HOST, ingress, run_import, serving

SEEDS = int(os.environ.get("GATEHOUSE_IMPORT_SEEDS", "200"))
ONCE_LOST = [273, 1156, 1713, 2315, 2330]
PATHS = ["/", "/a", "/a/", "/A", "/a/b", "/ab", "/a/b/", "/b", "/a.b"]
REGEXES = ["/a(/|$)(.*)", "/a/b(/|$)(.*)", "/(.*)", "/(a|b)/(.*)", "/a/?(.*)", "/[ab]+/b", "/(?!b)a", "/.*/b$"]
GUARDS = [
    {},
    {},
    {},
    {"whitelist_source_range": "10.0.0.0/8"},
    {"allowlist_source_range": "192.0.2.0/24"},
    {"auth_type": "basic", "auth_secret": "users"},
    {"auth_url": "http://sso.sso.svc/auth"},
    {"limit_rps": "5"},
    {"denylist_source_range": "10.0.0.0/8"},
    {"configuration_snippet": "deny all;"},
]


def lost_guards(ingresses, result):
    """Returns the guards that a request would skip, and how many guarded requests were compared."""
    rules, routes, lost, compared = list(nginx_model.rules(ingresses, HOST)), result.routes, [], 0
    for host, path in nginx_model.requests(rules):
        if (old := nginx_model.winner(rules, host, path)) and (needed := nginx_model.guards(rules, host, old)):
            compared += 1
            new = serving(routes, host, path)
            if new and new["call"] == "publish" and "undecided" not in new:
                ranges = re.findall(r"-source-range\": \"(.*?)\"", json.dumps(old))
                wrong = {"allow"} if "allow" in needed and new.get("allow") != ranges[0].split(",") else set()
                lost += [(host, path, guard) for guard in (needed - new.keys()) | wrong]
    return lost, compared


def synth_problems(project, result):
    from cdktf import App

    stack = ClusterStack(App(outdir=str(project.folder / "out")), "edge", cluster=project.offline)
    try:
        result.build(stack)
        synthesize(stack)
    except ConfigError as error:
        return error.problems
    return ()


def assert_synthesizes_or_refuses_on_purpose(project, result):
    problems = synth_problems(project, result)
    assert bool(problems) == ("undecided=" in result.text), result.text
    assert [each for each in problems if "a guard is undecided" not in each] == [], result.text
    return bool(problems)


def random_ingresses(seed, domain="example.test"):
    chance, found = random.Random(seed), []
    for number in range(chance.randint(2, 4)):
        kind, shape = chance.choice(["Prefix", "Prefix", "Exact", "ImplementationSpecific"]), {}
        path = chance.choice(PATHS)
        if chance.random() < 0.25:
            path, kind = chance.choice(REGEXES + PATHS), "ImplementationSpecific"
            shape = chance.choice([{"use_regex": "true"}, {"rewrite_target": "/$2"}, {"rewrite_target": "/$1"}])
        host = f"*.{domain}" if chance.random() < 0.15 else f"a.{domain}"
        found.append(ingress(f"app{number}-{seed}", path, host=host, kind=kind, **shape, **chance.choice(GUARDS)))
        if chance.random() < 0.3:
            found[-1]["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["name"] = "shared"
    return found


def test_random_hosts_lose_no_guard():
    compared = decided = 0
    for seed in [*range(SEEDS), *ONCE_LOST]:
        result = run_import(*(ingresses := random_ingresses(seed)))
        lost, count = lost_guards(ingresses, result)
        assert lost == [], (seed, ingresses, result.text)
        compared, decided = compared + count, decided + ("undecided=" not in result.text)
    assert compared > 5 * SEEDS
    assert decided > SEEDS / 3  # refusing everything would pass too


def test_the_comparison_finds_a_guard_that_is_taken_out():
    ingresses = [ingress(), ingress("admin", "/admin", allowlist_source_range="10.0.0.0/8")]
    result = run_import(*ingresses)
    result.text = result.text.replace(', allow=["10.0.0.0/8"]', "")
    assert (HOST, "/admin/x", "allow") in lost_guards(ingresses, result)[0]


def test_random_hosts_synthesize_or_are_refused_on_purpose(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    result = run_import(*(each for seed in range(SEEDS // 4) for each in random_ingresses(seed, f"d{seed}.test")))
    assert assert_synthesizes_or_refuses_on_purpose(project, result)
    result.text = re.sub(r'undecided="[^"]*",?', "", result.text)
    assert synth_problems(project, result) == ()


def test_verify_finds_no_guard_of_the_old_ingresses_missing_from_their_import(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    hosts = (random_ingresses(seed, f"d{seed}.test") for seed in range(SEEDS))
    ingresses = [each for host in hosts if not run_import(*host).leftovers for each in host]
    project.synth_stack(run_import(*ingresses).build)
    routes = declared_stack(project.stack_folder()).declared["ingress"][0]["routes"]
    olds, compared = old_routes(ingresses, [], "edge"), 0
    questions = [each for old in olds for each in old_questions(old, olds, routes)]
    for question in filter(None, [*questions, *(plain_question(each, routes) for each in routes)]):
        if question.route and (before := serving_before(olds, question.host, question.path)):
            compared += 1
            assert unseen_differences(before, question.route, was_let_in=False) == [], question
    assert compared > SEEDS / 2


def check_files(project, files, **options):
    """Imports each file by itself, and counts its Ingresses."""
    counts = Counter()
    for file in files:
        text, yaml = file.read_text(), YAML(typ="safe")
        yaml.allow_duplicate_keys = True
        ingresses = [each for each in yaml.load_all(text) if isinstance(each, dict) and each.get("kind") == "Ingress"]
        result = run_import(text, **options)
        is_refused = assert_synthesizes_or_refuses_on_purpose(project, result)
        lost, compared = lost_guards(ingresses, result)
        assert lost == [], file
        counts.update({"files": 1, "refused files": is_refused, "guarded requests": compared})
        for each in (each["metadata"] for each in ingresses):
            subject = f"Ingress {each.get('namespace', 'default')}/{each.get('name', '')}"
            left = [leftover for leftover in result.leftovers if leftover.subject == subject]
            is_whole = not left and f"# {subject}\n" in result.text
            counts.update({"Ingresses": 1, "whole": is_whole, "with a guard left": any(e.guard for e in left)})
    return counts


def test_the_examples_of_ingress_nginx(project, monkeypatch):
    if not (public_ingresses := SHARED / "public/ingresses").is_dir():
        pytest.skip("the public Ingresses are not beside this checkout")
    monkeypatch.chdir(project.folder)
    counts = check_files(project, sorted(public_ingresses.glob("*.yaml")))
    assert counts["Ingresses"] >= 8
    assert counts["guarded requests"]


@pytest.mark.parametrize("host", ["", HOST])
def test_a_folder_of_public_manifests(project, monkeypatch, host):
    """With -s, it prints the figures of docs/import.md."""
    if not (folder := os.environ.get("GATEHOUSE_INGRESS_CORPUS")):
        pytest.skip("GATEHOUSE_INGRESS_CORPUS does not name a folder of manifests")
    monkeypatch.chdir(project.folder)
    counts = check_files(project, sorted(Path(folder).rglob("*.y*ml")), host=host)
    print(f"--host={host}", dict(counts))
    assert counts["Ingresses"] >= 100
