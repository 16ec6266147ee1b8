"""This project's stacks."""
