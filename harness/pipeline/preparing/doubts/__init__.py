"""The checks that need a cohort's images or a saved model. Those that need only the table are in `harness.cohort`.

They report doubts. A doubt is a sign that the input may be wrong, which the user can correct or accept.
"""
