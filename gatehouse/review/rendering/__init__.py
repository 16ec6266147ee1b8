"""Renders other projects' charts with Helm, so that the readers see their objects."""
