"""Running a user's function so that it cannot hold up the rest."""

import asyncio
import atexit
import dis
import gc
import os
import pickle
import re
import signal
import sys
import sysconfig
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import TypeVar, cast

T = TypeVar("T")

MOST_SEARCHED_OBJECTS = 2000

_forking = threading.Lock()
_children: set[int] = set()


async def in_thread(work: Callable[[], T]) -> T:
    """On a daemon thread of its own: one that hangs must hold up neither others nor the exit."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except (SystemExit, StopIteration) as error:  # A future cannot carry these.
                future.set_exception(RuntimeError(f"it raised {type(error).__name__}"))
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, name="coficot-check", daemon=True).start()
    return await asyncio.wrap_future(future)


async def in_child(work: Callable[[], T], seconds: float) -> T:
    """In a fork, which has the user's closures and can be killed."""

    def fork() -> tuple[int, int]:
        with _forking:  # Or another child would hold this pipe open.
            reading, writing = os.pipe()
            if child := os.fork():
                os.close(writing)
                return child, reading
        try:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
                signal.signal(number, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_REAL, seconds + 1)  # In case the parent is killed.
            with os.fdopen(writing, "wb") as pipe:
                pipe.write(pickle.dumps(work()))
        finally:
            os._exit(0)

    def receive() -> bytes:
        try:
            with os.fdopen(reading, "rb") as pipe:
                return pipe.read()
        finally:
            _children.discard(child)  # Its id is free for others from here on.
            os.waitpid(child, 0)

    child, reading = fork()
    _children.add(child)
    try:
        if not (reply := await in_thread(receive)):
            raise ChildProcessError
        return cast(T, pickle.loads(reply))
    finally:
        _kill({child})


def _kill(children: set[int]) -> None:
    for child in children & _children:
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)


# After Ctrl-C, the interpreter may exit before the loop has cancelled anything.
atexit.register(_kill, _children)


def needs_a_child(function: object) -> bool:
    """Whether it uses `re`, itself or through what it names. While a match runs, no other thread
    does, so nothing in this process could stop it. One that awaits needs this process's loop."""
    seen, left, uses_re = set[int](), deque([function]), False
    while left and len(seen) < MOST_SEARCHED_OBJECTS:
        if id(own := left.popleft()) in seen:
            continue
        seen.add(id(own))
        if own is re or isinstance(own, re.Pattern) or getattr(own, "__module__", "") == "re":
            uses_re = True
        elif isinstance(own, FunctionType):
            if own is function and any(op.opname == "SEND" for op in dis.get_instructions(own)):
                return False
            if not _is_library(own.__code__.co_filename) or own is function:
                names = set(_names(own.__code__))
                named = [own.__globals__[name] for name in names & own.__globals__.keys()]
                modules = [vars(one) for one in named if isinstance(one, ModuleType)]
                named += [one[name] for one in modules for name in names & one.keys()]
                left += [*named, *(own.__closure__ or ()), *(own.__defaults__ or ())]
                uses_re |= "re" in names
        elif not isinstance(own, ModuleType) and not _is_library(_file_of(own)):
            left += gc.get_referents(own)[:MOST_SEARCHED_OBJECTS]
    return uses_re and hasattr(os, "fork")


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _file_of(value: object) -> str:
    """Of its class. Containers, bound methods and partial functions count as the user's own."""
    owner = value if isinstance(value, type) else type(value)
    module = None if owner is partial else sys.modules.get(owner.__module__)
    return getattr(module, "__file__", None) or ""


def _is_library(file: str) -> bool:
    return "-packages" in file or file.startswith(sysconfig.get_path("stdlib"))
