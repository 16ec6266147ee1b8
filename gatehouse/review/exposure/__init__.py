"""Works out who can reach what, and which claim each mount reads, before and after a deploy of the whole app."""
