"""Schedule, run and cache trials.

The driver (`runner`) turns each trial into a `job` and hands it to an executor. Wherever the job
lands, a `supervisor` gives it a process, in which a `session` watches it and leaves `notes`. The
driver then `collect`s the notes into the `cache`. The modules that a trial's process loads use
only the standard library, because a command may run under another interpreter.
"""
