"""A key that signs a zone, in the two files that BIND's and CoreDNS's tools also write."""

import base64
import hashlib
import os
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import dns.exception
import dns.name
import dns.rdata
import dns.rrset
from dns.rdtypes.ANY.DNSKEY import DNSKEY

from constructs_lib.checks.errors import ConfigError, checks_types, shown
from constructs_lib.checks.files import read_text, user_path
from constructs_lib.contract import SECRET_VARIABLE

MAX_BYTES = 2**20
ORIGIN = r"(?:[-_a-z0-9]{1,63}\.)+"
ALGORITHMS = {8: "RSASHA256", 10: "RSASHA512", 13: "ECDSAP256SHA256", 14: "ECDSAP384SHA384", 15: "ED25519"}
KEY_SIGNING = 257  # the flags ZONE and SEP
_CHECKSUM = "; SHA-256 of the private file without its white space: "

warnings.filterwarnings("ignore", module="dns.dnssecalgs.dsa")  # importing it warns that DSA, which we refuse, is old


@dataclass(frozen=True)
class DnssecKey:
    """The public half of a key that signs a zone. Make a pair with `gatehouse dnssec-key`, and read it with
    `from_file`.

    Args:
        origin: The zone that it signs.
        data: Its DNSKEY record, as dnspython holds it.
        private_file: The file that has the private half. Default: none.
        checksum: The SHA-256 of the private file without its white space. Default: none, so it is not checked.
        revision: Raise it to send the private half again. Default: 1.
    """

    origin: str
    data: DNSKEY = field(repr=False)
    private_file: Path = Path()
    checksum: str | None = None
    revision: int = 1

    @classmethod
    @checks_types
    def from_file(cls, path: str | os.PathLike[str], *, revision: int = 1) -> "DnssecKey":
        """Reads the public half. A deploy reads the private half from `variable`, or else from the file beside this
        one.

        Args:
            path: The `.key` file.
            revision: Raise it to send a corrected private half, because Terraform cannot see that change. Default: 1.
        """
        file = user_path("DnssecKey.from_file: path", path)
        text = read_text(file, MAX_BYTES).replace("\r", "\n")
        plain = re.sub(r";.*|[()]", "", text).split()
        found = re.fullmatch(rf"({ORIGIN}|\.) (?:\d+ )?(?:IN )?DNSKEY (.*)", " ".join(plain), re.IGNORECASE)
        try:
            data = dns.rdata.from_text("IN", "DNSKEY", found[2]) if found else None
        except dns.exception.DNSException:
            data = None
        if found is None or not isinstance(data, DNSKEY):  # not quoted back, as it may be the private half
            raise ConfigError(f"{file} is not one DNSKEY record; name the .key file that `gatehouse dnssec-key` writes")
        if data.flags != KEY_SIGNING or data.algorithm not in ALGORITHMS:
            raise ConfigError(
                f"{file} has the flags {data.flags} and the algorithm {int(data.algorithm)}; give a key-signing key "
                f"({KEY_SIGNING}), which then signs the whole zone, of {', '.join(ALGORITHMS.values())}"
            )
        checksum = re.search(_CHECKSUM + "([0-9a-f]{64})", " ".join(text.split()))
        origin = found[1].lower().removesuffix(".") or "."
        key = cls(origin, data, file.with_suffix(".private"), checksum[1] if checksum else None, revision)
        key._check_halves(file)
        return key

    @property
    def tag(self) -> int:
        """The key's tag, as DS and RRSIG records name it."""
        return self.data.key_id()

    @property
    def record(self) -> str:
        """Its DNSKEY record, as a line of a zone file."""
        return f"{self.origin.rstrip('.')}. IN DNSKEY {self.data.to_text(chunksize=0)}"

    @property
    def ds(self) -> str:
        """The DS record that the parent zone needs."""
        owner = f"{self.origin.rstrip('.')}."
        return f"{owner} IN DS {self._digest(owner)}"

    def _digest(self, owner: str) -> str:
        """The data of its DS record when it signs the zone `owner`."""
        import dns.dnssec  # only here, as it loads the cryptography package

        return str(dns.dnssec.make_ds(owner, self.data, "SHA256").to_text())

    @checks_types
    def signed(self, records: dns.rrset.RRset, signatures: dns.rrset.RRset) -> bool:
        """True if this key made one of the signatures, and that signature is valid now.

        Args:
            records: The signed record set, as dnspython holds it.
            signatures: Its RRSIG records.
        """
        import dns.dnssec

        owner = dns.name.from_text(self.origin)
        try:
            dns.dnssec.validate(records, signatures, {owner: dns.rrset.from_rdata(owner, 0, self.data)})
        except dns.exception.DNSException:
            return False
        return True

    @property
    def variable(self) -> str:
        """The environment variable for the text of the private file."""
        return f"TF_VAR_{SECRET_VARIABLE}dnssec_{re.sub('[-.]', '_', self.origin)}_{self.tag}"

    def _check_halves(self, file: Path) -> None:
        """Checks that the two halves match.

        CoreDNS would sign anyway, and validating resolvers would then refuse the zone.
        """
        from cryptography.hazmat.primitives.asymmetric import ec, ed25519
        from dns.dnssecalgs import get_algorithm_cls

        kind = get_algorithm_cls(self.data.algorithm).public_cls
        try:
            public = kind.from_dnskey(self.data).key  # type: ignore[attr-defined]
        except (ValueError, IndexError):
            raise ConfigError(f"{file} has a damaged key; restore the file") from None
        if not self.private_file.exists():
            return
        fields = dict(re.findall(r"(?m)^(\w+): *(\S+)", read_text(self.private_file, MAX_BYTES)))
        try:
            secret = base64.b64decode(fields.get("PrivateKey") or fields["Modulus"])
            if isinstance(public, ec.EllipticCurvePublicKey):
                matches = ec.derive_private_key(int.from_bytes(secret), public.curve).public_key() == public
            elif isinstance(public, ed25519.Ed25519PublicKey):
                matches = ed25519.Ed25519PrivateKey.from_private_bytes(secret).public_key() == public
            else:
                matches = int.from_bytes(secret) == public.public_numbers().n
        except (KeyError, ValueError):
            matches = False
        if not matches:
            raise ConfigError(f"{self.private_file} is not the private half of {file.name}; restore the pair")


def write_key(origin: str, folder: Path) -> Path:
    """Makes an ECDSA P-256 key, and returns its public file."""
    import dns.dnssec
    from cryptography.hazmat.primitives.asymmetric import ec

    owner = f"{origin.lower().removesuffix('.')}."
    if not re.fullmatch(ORIGIN, owner) or len(owner) > 230:  # which leaves room in a file's name
        raise ConfigError(f"{shown(origin)} is not a zone's origin; write it like example.com, in ASCII")
    secret = ec.generate_private_key(ec.SECP256R1())
    data = dns.dnssec.make_dnskey(secret.public_key(), ALGORITHMS[13], KEY_SIGNING)
    number = base64.b64encode(secret.private_numbers().private_value.to_bytes(32)).decode()
    private = f"Private-key-format: v1.3\nAlgorithm: 13 ({ALGORITHMS[13]})\nPrivateKey: {number}\n"
    checksum = hashlib.sha256("".join(private.split()).encode()).hexdigest()
    public = folder / f"K{owner}+013+{data.key_id():05}.key"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / ".gitignore").open("a+", encoding="utf-8") as ignored:
            ignored.seek(0)
            if "*.private" not in ignored.read().split():
                ignored.write("\n*.private\n")
        public.with_suffix(".private").touch(0o600, exist_ok=False)
        public.with_suffix(".private").write_text(private, encoding="utf-8")
        public.write_text(f"{_CHECKSUM}{checksum}\n{owner} IN DNSKEY {data.to_text(chunksize=0)}\n", encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"cannot write to {folder}: {error.strerror}; name another folder") from None
    return public
