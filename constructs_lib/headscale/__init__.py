"""headscale: the server, its access policy, and its users and keys."""
