"""From runs to cohorts, and from cohorts to a worker."""

# Here, so that the command line can show it without importing the rest.
DEFAULT_MAX_COHORT = 64
