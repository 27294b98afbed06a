"""Raw cells as numbers, dates and labels. Python and the command line both read their columns here."""
