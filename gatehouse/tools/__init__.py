"""The programs that a project needs, installed into its `.tools` folder."""

from gatehouse.tools.layout import Tools

__all__ = ["Tools"]
