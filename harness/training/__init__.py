"""The one loop that trains every method, a cohort at a time."""
