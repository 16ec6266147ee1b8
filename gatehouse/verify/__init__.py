"""`gatehouse verify`: compares the live system with the code."""
