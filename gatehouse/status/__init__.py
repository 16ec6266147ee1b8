"""`gatehouse status`: shows what runs, what it serves, and what expires when."""
