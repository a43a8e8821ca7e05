"""Found on PYTHONPATH by each Python process of a profiled start.

A thread samples the stacks, and appends the records that src/profilers/recording.rs reads to a file in this folder. A
timer's signal would interrupt the agent's system calls, and outlive an exec. Only built-in modules and those that
Python has loaded anyway are imported, so that the agent still pays for its own.
"""

from __future__ import annotations

import _thread
import atexit
import os
import sys
import time
from _json import encode_basestring_ascii as quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

INTERVAL_SECONDS = 0.001
WRITE_EVERY_MICROSECONDS = 10_000
# Sampling ends by then, which bounds the file.
LONGEST_MICROSECONDS = 120_000_000
NO_STACK, STARTING = 0, 1
# Where a thread has nothing to do.
IDLE_FILES = ("/selectors.py", "/threading.py", "/queue.py", "/concurrent/futures/thread.py")
FOLDER = os.path.dirname(__file__)


def now() -> int:
    return time.monotonic_ns() // 1000


class Sampler:
    def __init__(self) -> None:
        self.began = now()
        self.pid = os.getpid()
        self.main_thread = _thread.get_ident()
        self.path = f"{FOLDER}/{self.pid}.{self.began}.jsonl"
        self.modules = set(sys.modules)
        # By the caller's id and the code's. Holding the code keeps its id from being used again.
        self.frames: dict[tuple[int, int], tuple[int, CodeType]] = {}
        self.places: dict[int, tuple[int, int]] = {}
        self.lock = _thread.allocate_lock()
        self.lines = [
            f'{{"stdlib":{quoted(os.path.dirname(os.__file__))}}}',
            f'{{"frame":[{STARTING},{NO_STACK},"(starting)","",0,0]}}',
            f'{{"sample":[{self.began},{STARTING}]}}',
        ]
        script = getattr(sys, "argv", [""])[0]
        if os.path.isfile(script):
            self.note_load(os.path.abspath(script))

    def run(self) -> None:
        written = self.began
        while written < self.began + LONGEST_MICROSECONDS:
            time.sleep(INTERVAL_SECONDS)
            with self.lock:
                at = now()
                self.lines.append(f'{{"sample":[{at},{self.id_of(self.working_frame())}]}}')
            if at - written >= WRITE_EVERY_MICROSECONDS:
                self.write()
                written = at

    def working_frame(self) -> FrameType | None:
        """The main thread's, or while that is idle, that of another thread which has moved since the last look."""
        frames = sys._current_frames()
        del frames[_thread.get_ident()]
        earlier, self.places = self.places, {thread: (id(frame), frame.f_lasti) for thread, frame in frames.items()}
        moved = [thread for thread, place in self.places.items() if earlier.get(thread) != place]
        for thread in (self.main_thread, *moved):
            frame = frames.get(thread)
            if frame and not frame.f_code.co_filename.endswith(IDLE_FILES):
                return frame
        return None

    def id_of(self, frame: FrameType | None) -> int:
        stack = []
        while frame:
            stack.append(frame)
            frame = frame.f_back
        caller = NO_STACK
        for each in reversed(stack):
            code = each.f_code
            key = (caller, id(code))
            if key not in self.frames:
                self.frames[key] = (STARTING + 1 + len(self.frames), code)
                is_script = code.co_name == "<module>" and each.f_globals.get("__name__") == "__main__"
                name = quoted("__main__" if is_script else getattr(code, "co_qualname", code.co_name))
                file = code.co_filename if code.co_filename.startswith("<") else os.path.abspath(code.co_filename)
                place = f"{quoted(file)},{max(code.co_firstlineno - 1, 0)},0"
                self.lines.append(f'{{"frame":[{self.frames[key][0]},{caller},{name},{place}]}}')
            caller = self.frames[key][0]
        return caller

    def note_load(self, path: str) -> None:
        self.lines.append(f'{{"load":[{now()},{quoted(path)}]}}')

    def note_imports(self) -> None:
        for name in [name for name in list(sys.modules) if name not in self.modules]:
            self.modules.add(name)
            try:
                # Any plainer way would make a lazy module load.
                path = object.__getattribute__(sys.modules[name], "__dict__")["__file__"]
            except (AttributeError, KeyError):
                continue
            if isinstance(path, str) and path.endswith(".py"):
                self.note_load(path)

    def write(self) -> None:
        # A fork has the parent's lines, and perhaps a held lock.
        if os.getpid() != self.pid:
            return
        with self.lock:
            self.note_imports()
            text, self.lines = "".join(line + "\n" for line in self.lines), []
            try:
                # The agent may close descriptors that it does not know, so none is kept.
                with open(self.path, "ab", buffering=0) as file:
                    file.write(text.encode())
            except OSError:
                return


def run_the_hidden_sitecustomize() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != FOLDER]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


def start() -> None:
    sampler = Sampler()
    # The sampler needs the interpreter's lock, which by default changes hands every 5 ms.
    sys.setswitchinterval(INTERVAL_SECONDS)
    atexit.register(sampler.write)
    _thread.start_new_thread(sampler.run, ())


try:
    run_the_hidden_sitecustomize()
finally:
    start()
