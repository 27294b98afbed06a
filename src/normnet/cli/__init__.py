"""The `normnet` command."""

from normnet.cli.app import main

__all__ = ["main"]
