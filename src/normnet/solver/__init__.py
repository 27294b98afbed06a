"""Minimise a loss plus a penalty. Importing this package does not import Numba; most of its modules do."""
