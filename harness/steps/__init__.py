"""The work that jobs do. docs/architecture.md follows a scan through it.

A step is a function under `@Needs`. It gets its input as `given`, writes its files into `work.out`, and returns what
the coordinator needs to know. The coordinator imports these modules too, so slow libraries are imported in functions.
"""
