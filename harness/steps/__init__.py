"""The steps, which are the functions that jobs run. docs/architecture.md follows a scan through them.

A step is a function under `@StepRequirements`. It gets its input and a `StepContext`, writes its files into the folder
`step_context.out`, and returns what the coordinator (the process that the user started) needs to know. A variable named
just `context` is the `Context` that an entry gets. The coordinator imports these modules too, so slow libraries are
imported in functions.
"""
