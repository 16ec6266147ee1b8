"""The apps that are timed."""
