"""Running work in other processes, and keeping the results. Nothing here knows what the work is about.

The *coordinator* is the process that the user starts. It starts the others, and collects their results.

A *step* is a function with a typed input and output. A *task* is a step with one input. A *job* is one process that
does a few tasks, and a *backend* runs it. The *store* keeps each finished task under a hash of all that it depends on.

A *group* is a set of tasks that succeed or fail together. A *workflow* asks for groups one stage after another, and
the *scheduler* runs many workflows side by side.
"""
