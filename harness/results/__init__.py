"""The results of a command, and where they are kept.

`predictions` holds the table of predictions, and `compute` makes from it the results that `schema` describes. `folder`
and `records` store a run. `output` and `tracked_files` make sure that no command overwrites a user's files.
"""
