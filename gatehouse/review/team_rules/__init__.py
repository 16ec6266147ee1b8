"""Runs the review rules that a team has written, and adds what they say to a report."""
