"""Users' own methods, regularizers, data sets and metrics: importing them, and telling when their code changes."""
