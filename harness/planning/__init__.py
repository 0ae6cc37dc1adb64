"""Grouping runs into cohorts, and estimating their time and memory, without torch."""

# Here, so that the command line can show it without importing the rest.
DEFAULT_MAX_COHORT = 64
