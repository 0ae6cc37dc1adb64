"""Writing tables in other languages, in which the text of recipes and data must stay text."""
