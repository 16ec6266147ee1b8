"""`make bench`. Each comparison is made side by side, in one run."""
