"""What a review says of SPF, DMARC and CAA records."""

import pytest

from constructs_lib import Caa, CoreDns, Dmarc, IngressController, ServiceRef, Spf
from gatehouse.review.judge import judge
from tests.review.plans import k8s, lines_of, manifest, report, two_synths
from tests.support.project import example_zone

HEAD = "$ORIGIN example.test.\n$TTL 300\n@ SOA ns1 hostmaster 1 1 1 1 1\n@ NS ns1\n"


def findings(old, new):
    sides = (k8s("ConfigMap", data={"db": f"{HEAD}{records}\n"}) for records in (old, new))
    return [f"{each.level.name} {each.sentence}" for each in report(manifest(*sides)).stacks[0].findings]


def spf(terms):
    return f'@ TXT "v=spf1 {terms}"\n'


def dmarc(tags, name="_dmarc"):
    return f'{name} TXT "v=DMARC1; {tags}"\n'


def caa(*properties, name="@"):
    return "".join(f'{name} CAA 0 {tag} "{value}"\n' for tag, value in (each.split(" ", 1) for each in properties))


CHANGES = [
    ("", spf("mx -all"), "SPF now lets mx send its mail; mail from any other sender now fails SPF"),
    ("", spf("-all"), "mail from any sender now fails SPF"),
    (spf("mx -all"), "", "no longer has its own SPF policy against forged mail"),
    (spf("mx -all"), '@ TXT "v=spf1mx -all"', "no longer has its own SPF policy against forged mail"),
    (spf("mx -all"), spf("mx -all") + spf("a -all"), "has 2 SPF records, so receivers use none"),
    (
        spf("mx ip4:192.0.2.1 -all"),
        spf("mx include:mail.example.net -all"),
        "SPF now lets include:mail.example.net send its mail; SPF no longer lets ip4:192.0.2.1 send its mail",
    ),
    (spf("mx -all"), spf("mx ~all"), "mail from any other sender now soft-fails SPF"),
    (spf("mx -all"), spf("mx"), "mail from any other sender is no longer judged by SPF"),
    (spf("mx -all"), spf("mx +all"), "`+all` lets anyone send mail as this domain"),
    (spf("mx -all"), spf("mx redirect=a.example.net"), "SPF now lets redirect=a.example.net send its mail"),
    (spf("-a mx -all"), spf("mx -a -all"), "the senders that SPF refuses by name may change"),
    (spf("mx -all"), spf("mx inclde:a.example.net -all"), "SPF has no term 'inclde:a.example.net'"),
    ("", dmarc("p=reject"), "mail that fails DMARC is now rejected, not delivered"),
    (dmarc("p=reject"), dmarc("p=none"), "mail that fails DMARC is now delivered, not rejected"),
    (dmarc("p=reject"), dmarc("p=reject; pct=5"), "mail that fails DMARC is now rejected in 5% of cases, not rejected"),
    (dmarc("p=reject"), dmarc("p=reject; sp=none"), "subdomains' mail that fails DMARC is now delivered, not rejected"),
    (dmarc("p=reject"), dmarc("p=reject; aspf=s"), "DMARC now needs SPF to pass for the exact domain"),
    (dmarc("p=none"), dmarc("p=rejct"), "DMARC's p is 'rejct'"),
    (dmarc("p=reject"), "", "no longer has its own DMARC policy against forged mail"),
    ("_dmarc CNAME a.example.", "_dmarc CNAME b.example.", "its DMARC policy now comes from b.example."),
    ("_dmarc CNAME a.example.", "", "its DMARC policy no longer comes from a.example."),
    ("", caa("issue a.example"), "CAA now lets only a.example issue or renew its certificates"),
    (caa("issue a.example"), "", "CAA no longer limits who may issue its certificates"),
    (caa("issue a.example"), caa("issue ;"), "CAA now lets no authority issue or renew its certificates"),
    (
        caa("issue a.example"),
        caa("issue a.example; validationmethods=dns-01"),
        "CAA now lets a.example (validationmethods=dns-01) issue its certificates; "
        "CAA no longer lets a.example issue or renew its certificates",
    ),
    (
        caa("issue a.example"),
        caa("issue a.example", "issuewild ;"),
        "CAA now lets no authority issue or renew its wildcard certificates",
    ),
    (
        caa("issue a.example"),
        caa("isue a.example"),
        "CAA no longer limits who may issue its certificates; CAA has no tag 'isue', so authorities skip the record",
    ),
]


@pytest.mark.parametrize(("old", "new", "said"), CHANGES)
def test_a_change_of_meaning_is_to_check_in_plain_words(old, new, said):
    assert findings(old, new) == [f"CHECK example.test: {said}"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (spf("a mx -all"), spf("+MX a -all")),
        (spf("mx -all"), spf("mx -all").replace("TXT", "60 TXT")),
        (spf("mx -all"), spf("mx -all") + "@ TXT verified"),
        ("", dmarc("p=none; rua=mailto:a@example.test")),
        (dmarc("p=reject"), dmarc("p=reject; sp=reject; pct=100; rua=mailto:a@example.test")),
        (caa("issue a.example"), caa("issue a.example", "issuewild A.example", "iodef mailto:a@example.test")),
        (caa("issue a.example"), caa("issue a.example") + caa("issue a.example", name="www")),
    ],
)
def test_a_change_that_keeps_the_meaning_is_routine(old, new):
    (found,) = findings(old, new)
    assert found.startswith("ROUTINE example.test: ")


def test_a_subdomains_record_takes_the_place_of_the_one_above():
    above = caa("issue a.example") + dmarc("p=reject")
    assert findings(above, above + caa("issue b.example", name="shop") + dmarc("p=none", "_dmarc.news")) == [
        "CHECK news.example.test: mail that fails DMARC is now delivered, not left to the domain above",
        "CHECK shop.example.test: CAA now lets b.example issue its certificates; "
        "CAA no longer lets a.example issue or renew its certificates",
    ]


def test_another_text_that_changes_with_the_policy_is_still_shown():
    policy, text = findings(spf("mx -all"), spf("mx ~all") + "@ TXT verified")
    assert (policy.startswith("CHECK"), '"verified"' in text) == (True, True)


def test_the_builders_records_are_read_beside_a_host_that_is_known_only_at_apply(tmp_path):
    def build(*policies):
        def stack_with(stack):
            zone = example_zone()
            for policy in policies:
                zone.add_policy("@", policy)
            dns = CoreDns(stack, "dns", namespace="dns", zones=[zone])
            edge = IngressController(stack, "edge", namespace="edge", service_type="LoadBalancer", dns=dns)
            edge.publish(ServiceRef("web", "apps", [80]), host="www.example.test")

        return stack_with

    senders = [f"192.0.2.{number}" for number in range(30)]  # more than one string holds
    before = build(Spf(addresses=senders), Dmarc("none"), Caa(["a.example"]))
    after = build(Spf(addresses=senders[:-1]), Dmarc("quarantine"), Caa(["a.example", "b.example"]))
    said = "\n".join(lines_of(judge([two_synths(tmp_path, before, after)], "code")))
    assert "CHECK example.test: SPF no longer lets ip4:192.0.2.29 send its mail" in said
    assert "CHECK example.test: mail that fails DMARC is now quarantined, not delivered" in said
    assert "CHECK example.test: CAA now lets b.example issue its certificates" in said
    assert 'adds @ CAA 0 issue "b.example"' in said
