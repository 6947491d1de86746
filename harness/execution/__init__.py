"""Running work in other processes, and keeping the results.

A *task* is one cached unit of work, done by a module of `steps`. A *job* is one process: a folder
with the inputs of a few tasks, which a *backend* runs. The *store* keeps each finished task by a key
that hashes everything it depends on.
"""
