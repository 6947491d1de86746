"""What a command finds, and where it is kept.

`predictions` holds the table of predictions, and `compute` makes from it the results that `schema` describes. `folder`
and `records` store a run. `output` and `digests` make sure that no command overwrites a user's files.
"""
