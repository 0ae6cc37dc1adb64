"""From runs to cohorts, and from cohorts to workers."""

# Here, so that the command line can show it without importing the rest.
DEFAULT_MAX_COHORT = 64
