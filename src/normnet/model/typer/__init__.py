"""Raw cells as numbers, dates and labels. Python and the command line both read their columns here.

From the bottom up: `sources` holds a column of any library. `spellings` and `dates` read one cell, `units`
brings a column's numbers to one unit, and `parsing` reads a column under one convention. `guessing` decides
its kind and `codes` tests whether its digits are labels. `labels` learns and matches its levels, `reader`
chooses among conventions, and `column` is what a model remembers.
"""
