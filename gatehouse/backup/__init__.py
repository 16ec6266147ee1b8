"""`gatehouse backup` and `gatehouse restore`."""
