"""`gatehouse status`."""
