"""Second stage: which inputs an entry gets on a cohort, and the tasks that follow from that."""
