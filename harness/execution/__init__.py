"""From runs to cohorts, and from cohorts to a worker."""
