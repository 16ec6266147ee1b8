"""Password hashes are hidden wherever they stand, and the words of permissions never are."""

import base64
import json

import pytest

from gatehouse.review.output import as_json, markdown, text
from gatehouse.review.rest import NOT_UNDERSTOOD
from gatehouse.review.secret_text import without_shapes
from tests.review.plans import entry, k8s, lines, manifest, release, report

MARK = "Zq7Xw"  # in the secret part of each hash
BCRYPT = f"$2y$05${MARK}oMyeIjZAgcfl7p92ldGxad68LJZdL17lhWyN9qo8uLOi{MARK}"
HASHES = {
    "bcrypt": BCRYPT,
    "bcrypt with doubled dollars": BCRYPT.replace("$", "$$"),
    "bcrypt in a shell": BCRYPT.replace("$", "\\$"),
    "bcrypt in a URL": BCRYPT.replace("$", "%24"),
    "apr1": f"$apr1$H6uskkkW$IgXLP6ewTrSuBkTrq{MARK}",
    "md5-crypt": f"$1$saltsalt$qjXMvbEw8oaL.Czfl{MARK}",
    "sha512-crypt": f"$6$rounds=5000$salt${'aB3/' * 20}.{MARK}",
    "yescrypt": f"$y$j9T$F5Jx5fExrKuPp53xLKQ..1$X3DX6M94c7o.9agCG9G317fhZg9SqC.5i5rd.R{MARK}",
    "argon2": f"$argon2id$v=19$m=65536,t=3,p=4$c29tZXNhbHQ$RdescudvJCsgt3ub+b+dWRWJTma{MARK}",
    "scrypt": f"$scrypt$ln=16,r=8,p=1$aM15713r3Xsvxbi31lqr1Q$nFNh2CVHVjNldFVKDHDlm4CbdRSCdEBsjjJxD+{MARK}",
    "sha1": f"{{SHA}}W6ph5Mm5Pz8GgiULbPgzG3{MARK}=",
    "salted sha": f"{{SSHA512}}W6ph5Mm5Pz8GgiULbPgzG3{MARK}==",
    "des": f"rq{MARK}xd6.jA",
    "django": f"pbkdf2_sha256$600000$salt$W6ph5Mm5Pz8GgiULbPgzG3{MARK}=",
    "werkzeug": f"scrypt:32768:8:1$salt$0123456789abcdef0123{MARK}",
    "scram": f"SCRAM-SHA-256$4096:c2FsdA==$W6ph5Mm5Pz8GgiULbPgzG3=:W6ph5Mm5{MARK}=",
    "phpass": f"$P$B{'aB3/' * 6}.{MARK}",
}


@pytest.mark.parametrize("kind", HASHES)
def test_a_hash_is_in_no_format(kind):
    line = f"ann:{HASHES[kind]}"
    encoded = base64.b64encode(f"{line}\n".encode()).decode()
    reviewed = report(
        release({}, {"users": [line], "list": f"{line},{line}", "raw": encoded, "json": json.dumps({"a": line})}),
        manifest(k8s("ConfigMap", data={"users": "\n"}), k8s("ConfigMap", data={"users": f"{line}\n{line}\n"})),
        entry("a_b.c", {"d": "none"}, {"d": line, line: 1}),
    )
    for shown in (text.render(reviewed, full=True), markdown.render(reviewed, "Review"), as_json.render(reviewed)):
        assert "ann:(secret)" in shown
        assert MARK not in shown
        assert encoded[-20:] not in shown


@pytest.mark.parametrize("hashed", [f"ann:The realm:{'0a' * 16}", f"md5{'0a' * 16}", f"*{'0A' * 20}"])
def test_a_hexadecimal_hash_is_known_by_what_precedes_it(hashed):
    assert "0a0a" not in without_shapes(f"a {hashed} b").lower()


def test_a_new_password_is_still_a_change():
    old, new = ({"users": f"ann:{BCRYPT}{n}"} for n in "ab")
    assert lines(entry("a_b.c", old, new)) == [f"CHECK a_b.c: users ann:(secret) changes in its secret{NOT_UNDERSTOOD}"]


@pytest.mark.parametrize(
    "plain",
    [
        "rewrite /$1$2 -> /$2$1/index.html",
        f"image app@sha256:{'0a' * 32}",
        "image minio:RELEASE.2024A1 -> app:v1.2.3.alpha2",
        "iam:CreateAccess s3:PutBucketTags ec2:RunInstances kms:ListKeyGrants",
        "${SHA}/artifacts",
        f"checksum {'0a' * 16}",
    ],
)
def test_what_only_resembles_a_hash_is_shown(plain):
    assert without_shapes(plain) == plain


def role(*resources):
    return k8s("ClusterRole", rules=[{"apiGroups": [""], "resources": resources, "verbs": ["get", "list"]}])


@pytest.mark.parametrize("password", ["secret", "secrets", "SECRET", "list"])
def test_a_weak_password_cuts_no_word_out_of_a_permission(password):
    secret = k8s("Secret", stringData={"a": password})
    found = lines(manifest(secret, secret), manifest(role("pods"), role("pods", "secrets")))
    assert found == ["CHECK x: ClusterRole may now get/list secrets"]


@pytest.mark.parametrize("password", ["secret", "secrets-of-mine", "my secrets"])
def test_such_a_password_is_still_hidden_elsewhere(password):
    secret = k8s("Secret", stringData={"a": password})
    (line,) = lines(manifest(secret, secret), entry("a_b.c", {"d": "x"}, {"d": password}))
    assert line.endswith(f"d x -> (secret){NOT_UNDERSTOOD}")


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ({"permissions": {"secrets": ["get", "list"]}}, 'permissions.secrets none -> ["get", "list"]'),
        ({"rbac": {"secrets": {"resources": ["secrets"]}}}, '["secrets"]'),
        ({"secretRules": role("secrets")["rules"]}, '["secrets"]'),
        ({"permissions": "contents: read\nsecrets: write\n"}, "secrets: write"),
        ({"secrets": ["get", "hunter2"]}, "secrets none -> (secret)"),
        ({"password": "list"}, "password none -> (secret)"),
    ],
)
def test_a_field_with_a_telling_name_is_shown_only_if_it_lists_permissions(values, shown):
    assert shown in "\n".join(lines(release({}, values)))
