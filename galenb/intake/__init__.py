"""From a table of visits to a Cohort. `Cohort.from_frame` and a study file share all of this, so they share its checks.

The rule here is that a meaning comes from what the user declared or the format states. Values may raise a doubt, and
then we stop and ask. They never settle one.
"""
