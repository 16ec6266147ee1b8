"""Publishing through a Gateway API gateway that someone else runs."""
