"""Importing a zone by AXFR, from the real CoreDNS on loopback."""

import base64
from contextlib import contextmanager

import pytest

from tests.importing.configs import run_import
from tests.importing.test_coredns import SECRET, ZONE
from tests.support.coredns import binary, free_port, running
from tests.support.programs import needs

WRONG = base64.b64encode(b"another secret, of some length").decode()


@contextmanager
def primary(folder, zone=ZONE, more=""):
    port = free_port()
    (folder / "db").write_text(zone)
    blocks = (("a.test", f"transfer {{\nto *\n}}\n{more}"), ("closed.test", ""))
    text = "".join(f"{name}:{port} {{\nbind 127.0.0.1\nfile {folder}/db\n{lines}\n}}\n" for name, lines in blocks)
    (folder / "Corefile").write_text(text)
    with running([binary(), "-conf", folder / "Corefile"], folder / "log", port, ["a.test"]):
        yield f"127.0.0.1:{port}"


def test_a_transfer_of_several_messages_gives_the_program_that_the_file_gives(project):
    zone = ZONE + "".join(f"h{n} TXT {'x' * 100}\n" for n in range(700))
    with primary(project.folder, zone) as server:
        result = run_import(project, {}, "--axfr", f"a.test@{server}")
        refused = run_import(project, {}, "--axfr", f"closed.test@{server}")
    assert result.exit_code == 0
    assert result.stdout == run_import(project, {}, "-", "--origin", "a.test", input=zone).stdout
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "allow transfers to this machine" in refused.said
    assert "check the server's address" in run_import(project, {}, "--axfr", f"a.test@{server}").said


@needs("coredns")
def test_a_transfer_is_signed_with_the_key_in_a_file_and_no_output_has_it(project):
    cases = {
        f'# a key\nkey "k.test" {{\n\talgorithm hmac-sha256;\n\tsecret "{SECRET}";\n}};\n': "Imported 1 zone",
        f"hmac-sha512:k.test:{SECRET}\r\n": "Imported 1 zone",
        f"k.test:{WRONG}": "another secret for the key",
        f"other.test:{SECRET}": "does not know the key",
    }
    with primary(project.folder, more=f"tsig {{\nsecret k.test. {SECRET}\nrequire AXFR IXFR\n}}") as server:
        assert "pass --tsig-key" in run_import(project, {}, "--axfr", f"a.test@{server}").said
        for key, said in cases.items():
            result = run_import(project, {"key": key}, "--axfr", f"a.test@{server}", "--tsig-key", "key")
            assert said in result.said
            assert not any(each in result.stdout + result.said for each in (SECRET, WRONG))


@pytest.mark.parametrize(
    ("key", "argument", "said"),
    [
        (SECRET, "key", "does not hold one key"),
        (f"rot13:k.test:{SECRET}", "key", "does not hold one key"),
        (f"k.test:{SECRET}!", "key", "does not hold one key"),
        ("", f"hmac-sha256:k.test:{SECRET}", "put the key into one"),
    ],
)
def test_a_wrong_key_is_refused_and_not_quoted(project, key, argument, said):
    result = run_import(project, {"key": key}, "--axfr", f"a.test@127.0.0.1:{free_port()}", "--tsig-key", argument)
    assert (result.exit_code, said in result.said, SECRET in result.said) == (1, True, False)


@pytest.mark.parametrize("request_", ["a.test", "@127.0.0.1", "a.test@127.0.0.1:99999", "a.test@"])
def test_a_request_names_a_zone_and_a_server(project, request_):
    assert "write ZONE@SERVER[:PORT]" in run_import(project, {}, "--axfr", request_).said
