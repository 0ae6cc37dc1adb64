"""How well the harness chooses without labels: a search's winner, the number of classes, and a pile's groups."""
