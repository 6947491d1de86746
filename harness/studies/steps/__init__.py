"""The models of the papers' studies. They borrow an entry's stages from its `method.py`.

They live here and not in the zoo, so that a leaking pipeline can never be run, bundled or ranked as an entry.
"""
