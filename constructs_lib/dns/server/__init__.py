"""The CoreDNS constructs, and the objects that they deploy."""
