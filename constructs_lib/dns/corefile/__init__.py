"""The Corefile parser, and the checks on what it reads."""
