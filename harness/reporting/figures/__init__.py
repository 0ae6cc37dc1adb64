"""The report's figures: what each shows, and how all of them are drawn."""
