"""Errors, checks on arguments, and readers for the user's files."""
