"""A p-value for each column, and a list of columns with a controlled false discovery rate."""

from normnet.discovery.api import discover
from normnet.discovery.result import Discovery

__all__ = ["Discovery", "discover"]
