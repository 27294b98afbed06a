"""A predictor as one SQL query."""

from normnet.export.sql.query import to_sql

__all__ = ["to_sql"]
