import pytest

from gatehouse.deploy.differences import compare, statements_of

FROM_CODE = "(known at apply from kubernetes_service_v1.dns.spec[0].cluster_ip)"


@pytest.mark.parametrize(
    ("shown", "planned"),
    [
        ("a/web: nameserver 10.0.0.1 -> (known at apply)", "a/web: nameserver 10.0.0.1 -> 10.0.0.2"),
        (f"a/web: nameserver 10.0.0.1 -> {FROM_CODE}", "a/web: nameserver 10.0.0.1 -> (known at apply)"),
        ("a/web: env TOKEN none -> abcdef", "a/web: env TOKEN none -> (secret)"),
    ],
)
def test_a_value_that_was_unknown_or_is_hidden_is_no_difference(shown, planned):
    assert compare([shown], [planned]) == ([], [])


@pytest.mark.parametrize(
    ("shown", "planned"),
    [
        ("a/web: image a:1 -> a:2", "a/web: image a:0 -> a:2"),
        ("a/web: replicas 1 -> 2", "a/web: replicas 1 -> 20"),
        ("a/web: nameserver 10.0.0.1 -> (known at apply)", "a/api: nameserver 10.0.0.1 -> (known at apply)"),
        ("a/web: nameserver 10.0.0.1 -> (known at apply)", "a/web: nameserver 10.0.0.9 -> 10.0.0.2"),
    ],
)
def test_another_subject_or_value_is_a_difference(shown, planned):
    assert compare([shown], [planned]) == ([planned], [shown])


def test_statements_are_compared_apart_from_how_a_review_joins_them():
    shown = statements_of("a/web", "replicas 1 -> 2; restarts 1 pod", [])
    planned = [*statements_of("a/web", "restarts 1 pod", []), *statements_of("a/web", "replicas 1 -> 2", ["more"])]
    assert compare(shown, planned) == (["a/web: more"], [])


def test_why_a_change_is_to_check_is_no_difference():
    unknown = ", which the review does not understand"
    shown = statements_of("a_b.c", f"range 10.1.0.0/16 -> {FROM_CODE}{unknown}", [])
    planned = [
        *statements_of("a_b.c", "range 10.1.0.0/16 -> 10.0.0.0/8, which widens a network", []),
        *statements_of("a_b.c", f"arn x -> (known at apply){unknown}", []),
    ]
    assert compare(shown, planned) == ([], [])
