"""The `loopreplay` command."""

from loopreplay.cli.app import main

__all__ = ["main"]
