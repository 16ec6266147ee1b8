"""The reference environment. Copy it and make it yours."""
