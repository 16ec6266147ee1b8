"""Text, numbers and tokens on their way through CDKTF, Terraform and Helm."""

import base64
import json
import re

import pytest
from cdktf import Fn, TerraformLocal, TerraformOutput, TerraformVariable, Token
from hypothesis import given, settings
from hypothesis import strategies as st

from constructs_lib import Chart, HelmRelease
from constructs_lib.checks.tokens import is_token, terraform_text
from tests.contract.catalog import CHART
from tests.support.project import config_map, refused

KNOWN_TROUBLE = [
    *["${HOME}", "%{x}", "$${x}", "%%{x}", "${1}:9100", "$", "$$", "{", "}", "{{ user }}", "<no value>", "«0»", "«"],
    *['"', "\\", "\\u0041", "\n", "\r\n", "\t", " ", "\n---\n", "# ", ": ", "- ", "&a", "*a", "!!", "\x00", "\x1b"],
    *[
        "e\u0301",
        "\ufeff",
        "\x7f",
        "\x85",
        "\x9f",
        "\xa0",
        "\u2028",
        "\ufffe",
        "\U0001f600",
        "\U0002f800",
        "\U0001d15e",
    ],
    *[
        "1e3",
        "089",
        "0x1f",
        "y",
        "no",
        "null",
        "~",
        "2001-01-01",
        "1_000",
        "#{TfToken[TOKEN.1]}",
        "&{TfToken[TOKEN.1]}",
    ],
]
NOT_FOR_CHARTS = "[\x7f-\x9f\ufffe\uffff]"
texts = st.lists(st.sampled_from(KNOWN_TROUBLE) | st.text(max_size=4), max_size=6).map("".join)
numbers = st.integers(-(2**53), 2**53) | st.floats(-1e280, 1e280)
documents = st.recursive(
    texts | numbers | st.booleans(),
    lambda inner: st.lists(inner | st.none(), max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


def examples(strategy, count):
    """One apply takes seconds, so it carries a whole batch."""
    found = []
    settings(max_examples=count)(given(strategy)(lambda value: found.append(value)))()
    return found


def chart_values(live, namespace, name):
    return json.loads(base64.b64decode(live.get(namespace, "configmap", name)["data"]["all"]))


def as_helm_holds(value):
    return json.loads(json.dumps(value), parse_int=float)


def test_any_text_and_number_arrives_exactly(live, project, namespace):
    data = {f"key-{n}": text for n, text in enumerate([*KNOWN_TROUBLE, *examples(texts, 400)])}
    cases = [1048576, 2**53, 0.1, 1e21, 1e-7, *KNOWN_TROUBLE, *examples(documents, 300)]
    values = {"cases": [case for case in cases if not re.search(NOT_FOR_CHARTS, json.dumps(case, ensure_ascii=False))]}
    large = {**data, "filler": "0123456789 ${x} \U0001f600\n" * 20_000}

    def build(stack):
        HelmRelease(stack, "objects", namespace=namespace, objects=[config_map("objects", data)])
        HelmRelease(stack, "large", namespace=namespace, objects=[config_map("large", large)])
        HelmRelease(stack, "chart", namespace=namespace, chart=Chart.folder(CHART), values=values)

    project.deploy(build, live.cluster)
    assert live.get(namespace, "configmap", "objects")["data"] == data
    assert live.get(namespace, "configmap", "large")["data"] == large
    assert as_helm_holds(chart_values(live, namespace, "chart")["cases"]) == as_helm_holds(values["cases"])
    assert len(json.dumps(project.stacks["edge"])) < len(large["filler"])
    project.assert_no_changes()


@pytest.mark.parametrize("character", "\x7f\x85\x9f\ufffe", ids=ascii)
def test_a_character_that_cannot_reach_a_chart_is_refused(project, character):
    with refused(f"values.a[0] holds U+{ord(character):04X}", "base64"):
        project.synth_stack(
            lambda stack: HelmRelease(stack, "x", namespace="x", chart=Chart.folder(CHART), values={"a": [character]})
        )


def test_any_text_in_a_provider_attribute_stays_text(project):
    # Terraform normalises its own strings to NFC, so this holds for text that is in that form.
    cases = examples(st.lists(st.sampled_from([*'$%{}~"\\\n a', "${", "$${", "%{"]), max_size=6).map("".join), 300)

    def build(stack):
        token = TerraformLocal(stack, "token", "T").as_string
        TerraformOutput(stack, "out", value=[terraform_text(f"{text}{token}{text}") for text in cases])

    project.synth_stack(build)
    assert project.plan_json()["output_changes"]["out"]["after"] == [f"{text}T{text}" for text in cases]


def test_tokens_of_every_type_are_filled_in(live, project, namespace):
    def build(stack):
        def variable(name, kind, default):
            return TerraformVariable(stack, name, type=kind, default=default)

        number, word = variable("number", "number", 8).number_value, variable("word", "string", 'a"\nb').string_value
        values = {
            "number": number,
            "joined": f"web-{number}:{word}",
            "flag": variable("flag", "bool", True).boolean_value,
            "words": variable("words", "list(string)", ["x", "y"]).list_value,
            "numbers": Token.as_number_list(variable("numbers", "list(number)", [1, 2]).value),
            "map": Token.as_string_map(variable("map", "map(string)", {"k": "v"}).value),
            "function": Fn.upper(word),
            "nested": {word: [word]},
        }
        HelmRelease(stack, "chart", namespace=namespace, chart=Chart.folder(CHART), values=values)

    project.deploy(build, live.cluster)
    assert chart_values(live, namespace, "chart") == {
        "text": "default",
        "number": 8,
        "joined": 'web-8:a"\nb',
        "flag": True,
        "words": ["x", "y"],
        "numbers": [1, 2],
        "map": {"k": "v"},
        "function": 'A"\nB',
        "nested": {'a"\nb': ['a"\nb']},
    }


@pytest.mark.parametrize("convert", ["as_string", "as_number", "as_list", "as_number_list", "as_string_map", "as_any"])
def test_every_encoding_of_a_token_is_recognised(project, convert):
    project.synth_stack(lambda stack: getattr(Token, convert)(TerraformVariable(stack, "x").value))
    assert is_token(project.built)


@pytest.mark.parametrize("value", ["${var.x}", -1e300, ["a"], [1.5], {"a": 1}, None, 7])
def test_a_plain_value_is_no_token(value):
    assert not is_token(value)


def test_what_cannot_arrive_exactly_is_refused_all_at_once(project):
    values = {"big": 2**53 + 1, "nan": float("nan"), "set": {1}, "keys": {1: "a"}, "half": "\ud800"}
    with refused("values.big is 9007199254740993", "values.nan", "values.set is a set", "the key 1", "surrogate"):
        project.synth_stack(lambda s: HelmRelease(s, "x", namespace="a", chart=Chart.folder(CHART), values=values))


def test_a_value_that_contains_itself_is_refused(project):
    values = {}
    values["again"] = values
    with refused("nested deeper than 64"):
        project.synth_stack(lambda s: HelmRelease(s, "x", namespace="a", chart=Chart.folder(CHART), values=values))


def test_a_sensitive_variable_is_refused_in_values(project):
    def build(stack):
        password = TerraformVariable(stack, "password", type="string", sensitive=True).string_value
        HelmRelease(stack, "x", namespace="a", objects=[config_map("x", {"url": f"db://me:{password}@db"})])

    with refused("edge/x: the sensitive variable password would be stored"):
        project.synth_stack(build)
