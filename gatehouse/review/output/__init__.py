"""A report as text, Markdown and JSON, and as a comment on a pull request."""
