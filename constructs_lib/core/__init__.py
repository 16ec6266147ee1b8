"""Errors, images, charts, releases, volumes and secrets: the only code that writes Terraform resources."""
