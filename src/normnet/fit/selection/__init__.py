"""Choosing columns: the candidate sets, and the one rule that decides between them."""
