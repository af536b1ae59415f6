"""The driver: schedule, run and cache trials.

`runner` turns each trial into a job and hands it to one of the `backends`. Wherever the job lands,
a `worker` gives it a process, in which `runtime` writes a journal. The driver then `collect`s the
journals into the `cache`.
"""
