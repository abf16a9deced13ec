"""Virtual time, and processes that run real asyncio code on it. One step is one callback of one process."""

import asyncio
import heapq
import itertools
import random
from collections import Counter, deque

EPOCH = 1_800_000_000.0
MAX_STEPS = 200_000


class Clock:
    """Runs callbacks in virtual time. It also holds the run's random generator, transcript and first failure."""

    def __init__(self, seed):
        self.now = EPOCH
        self.rng = random.Random(seed)
        self.steps = 0
        self.counts = Counter()
        self.lines = []
        self.failure = None
        self.processes = []
        self.ready = deque()
        self._timers = []
        self._order = itertools.count()

    def time(self):
        return self.now

    def log(self, who, text):
        self.lines.append(f"{self.now - EPOCH:8.3f}  {who:<12} {text}")

    def fault(self, kind, detail):
        self.counts["fault: " + kind] += 1
        self.log("FAULT", f"{kind}: {detail}")

    def fail(self, invariant, detail):
        if self.failure is None:
            self.failure = f"{invariant}: {detail}"
            self.log("FAILED", self.failure)

    def after(self, seconds, callback, *args):
        return self.at(self.now + seconds, _Call(None, callback, args, None))

    def at(self, when, call):
        heapq.heappush(self._timers, (when, next(self._order), call))
        return call

    def run(self, seconds):
        until, timers = self.now + seconds, self._timers
        while self.failure is None and self._run_ready() and timers and timers[0][0] <= until:
            when, _, call = heapq.heappop(timers)
            if call.callback is None:
                continue
            self.now = max(self.now, when)
            if call.process is None:
                call.callback(*call.args)
            elif call.process.alive:
                self.ready.append(call)
        if self.failure is None:
            self.now = until

    def _run_ready(self):
        ready = self.ready
        while ready:
            call = ready.popleft()
            process = call.process
            if call.callback is None:
                continue
            if process.paused:
                process.backlog.append(call)
                continue
            asyncio._set_running_loop(process)
            try:
                if call.context is None:
                    call.callback(*call.args)
                else:
                    call.context.run(call.callback, *call.args)
            finally:
                asyncio._set_running_loop(None)
            if process.alive:
                self.steps += 1
                if self.steps > MAX_STEPS:
                    self.fail("comes to rest", f"{process.name} is still busy after {MAX_STEPS} steps")
                    return False
                if process.after_step:
                    process.after_step()
        return True

    def end(self):
        for process in self.processes:
            process.kill()
        self._run_ready()


class _Call:
    __slots__ = ("args", "callback", "context", "process")

    def __init__(self, process, callback, args, context):
        self.process, self.callback, self.args, self.context = process, callback, args, context

    def cancel(self):
        self.callback = None


class Process(asyncio.AbstractEventLoop):
    """One life of one program, as the event loop that it runs on."""

    def __init__(self, clock, name):
        self.clock, self.name = clock, name
        self.alive, self.paused = True, False
        self.backlog = []
        self.after_step = None  # called after each step
        self.service = None
        self._tasks = {}
        clock.processes.append(self)

    def start(self, coroutine):
        """Run the coroutine as a task. An exception that ends it fails the run."""
        task = self.create_task(coroutine)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task):
        if not task.cancelled() and (error := task.exception()) and self.alive:
            frames = (f"{f.f_code.co_filename.rsplit('/', 1)[-1]}:{n}" for f, n in _frames(error.__traceback__))
            self.clock.fail("no service breaks", f"{self.name} raised {error!r} at {' > '.join(frames)}")

    def resume(self):
        self.paused = False
        self.clock.ready.extend(self.backlog)
        self.backlog = []

    def kill(self):
        """Its tasks unwind so that they can be freed. The log and the network take no notice of that."""
        if self.alive:
            self.alive = False
            self.resume()
            for task in list(self._tasks):
                task.cancel()

    def time(self):
        return self.clock.now

    def call_soon(self, callback, *args, context=None):
        call = _Call(self, callback, args, context)
        self.clock.ready.append(call)
        return call

    def call_at(self, when, callback, *args, context=None):
        return self.clock.at(when, _Call(self, callback, args, context))

    def call_later(self, delay, callback, *args, context=None):
        return self.clock.at(self.clock.now + delay, _Call(self, callback, args, context))

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, **options):
        task = asyncio.Task(coro, loop=self, **options)
        self._tasks[task] = None
        if not self.alive:
            task.cancel()
        return task

    def run_in_executor(self, executor, func, *args):
        future = self.create_future()
        self.call_soon(settle, future, func(*args))
        return future

    def get_debug(self):
        return False

    def call_exception_handler(self, context):
        """The garbage collector calls this, at no fixed step, for tasks whose end nobody asked about."""


def settle(future, outcome=None):
    if not future.done():
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)


def _frames(traceback):
    while traceback:
        yield traceback.tb_frame, traceback.tb_lineno
        traceback = traceback.tb_next
