"""Pod DNS settings and the small Deployment that carries them."""
