"""The report of a campaign or a sweep, and its live views."""
