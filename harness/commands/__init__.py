"""One function for each thing that a user does. `harness.cli` and `harness.api` are thin wrappers around these.

A command returns typed values and never prints. While it works it emits events, and its caller can cancel it: see
`harness.events`. It never changes the process's current directory. Where it looks for `./zoo` or `./runs`, it takes a
`working_folder`, either itself or through the `BenchmarkFile` that it is given. A command with that parameter starts
its relative paths there. A command without it uses a path such as `out` unchanged, so the caller must join the path
to the working folder first.
"""
