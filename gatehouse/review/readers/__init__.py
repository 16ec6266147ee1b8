"""Each reader says what some fields mean, and takes them out of the change. What is left is shown field by field."""
