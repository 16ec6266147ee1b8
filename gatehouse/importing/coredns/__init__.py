"""Imports Corefiles and zones."""
