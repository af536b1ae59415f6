"""Become a trial: call its function, or turn into its command.

`main` runs in a fork of the supervisor or, as `python -m`, in a new interpreter.
"""

import atexit
import contextlib
import faulthandler
import importlib
import inspect
import os
import pkgutil
import re
import signal
import sys
import threading
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

from ablagate.runtime import command, environment, launchers, processes
from ablagate.runtime.job import JOB_VARIABLE, Job
from ablagate.runtime.journal import Journal
from ablagate.runtime.session import Session

SHOW_STACK = signal.SIGUSR2


def main(job: Job, devices: str | None = None) -> NoReturn:
    status = 1
    try:
        os.chdir(job.start)
        os.environ.update(environment.thread_limits(job.cpus) | environment.declared(job))
        os.environ["PWD"] = str(job.start)
        os.environ[JOB_VARIABLE] = job.path
        if devices is not None:
            os.environ[environment.device_variable()] = devices
        status = _execute(job) if job.run is None else _call(job, job.run)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def preload(modules: Iterable[str]) -> None:
    """They are a guess. If one is missing, the trial's own import says so, or does without."""
    for name in modules:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)


def _execute(job: Job) -> int:
    arguments = command.arguments(job)
    named = command.programs(Path(job.root), arguments, job.cwd)
    scripts = [os.fsdecode(text) for name, text in named.items() if command.is_shell(name, text)]
    variables = set(re.findall(r"\$\{?([A-Za-z_]\w*)", " ".join([*arguments, *scripts])))
    Journal(job.folder.journals).write(named=named, variables=variables)
    launchers.prepare(job)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that
    try:
        os.execvp(arguments[0], arguments)
    except OSError as error:
        print(f"Cannot start {arguments[0]}: {error.strerror}.", file=sys.stderr)
        return 127


def _call(job: Job, entry: str) -> int:
    from ablagate.observe import PreflightOver

    faulthandler.enable()
    faulthandler.register(SHOW_STACK)
    preload(job.preload)
    module, _, name = entry.partition(":")
    sys.argv = [module]
    if module.endswith(".py") or "/" in module:
        script = job.start / module
        sys.path.insert(0, str(script.parent))
        module = script.stem
    sys.path[:0] = dict.fromkeys([str(job.start), job.root])
    session = Session(job)
    session.observe()
    try:
        result = pkgutil.resolve_name(f"{module}:{name}")(session.trial)
        if inspect.isawaitable(result) or inspect.isgenerator(result):
            raise TypeError(f"{entry} is a coroutine or generator. Make it a plain function.")
    except PreflightOver:
        session.finish(returned=True)
        return 0
    except SystemExit:
        _explain()
        print(f"{entry} exited instead of returning, so it did not finish.", file=sys.stderr)
        return 1
    except BaseException:
        _explain()
        return 1
    # The steps of Python's own shutdown that a program can notice. The rest, which frees every
    # object, takes longer with torch loaded than a short trial does.
    threading._shutdown()  # type: ignore[attr-defined]
    session.finish(returned=True)
    atexit._run_exitfuncs()
    session.tracker.flush()
    sys.stdout.flush()
    return 0


def _explain() -> None:
    """Print the exception without our frames; at a terminal, open the debugger where it arose."""
    error = sys.exception()
    assert error is not None and error.__traceback__ is not None
    traceback.print_exception(type(error), error, error.__traceback__.tb_next)
    if os.isatty(0) and os.isatty(1) and isinstance(error, Exception):
        import pdb

        pdb.post_mortem(error.__traceback__)


if __name__ == "__main__":
    processes.bind_to_parent()
    main(Job.load(sys.argv[1]), *sys.argv[2:])
