"""A process of the cluster, with its children, that can be killed, stopped, frozen and started again."""

import asyncio
import contextlib
import signal
import subprocess

import psutil

from tests.support.programs import spawn


class Node:
    """A subclass says how it is launched, and how to tell that it has started."""

    crash_signal = signal.SIGKILL

    def __init__(self, name, folder):
        self.name = name
        self.log = folder / f"{name}.log"
        self.process = None
        self.running = False  # it has started, and nothing has been done to it since
        self._frozen = []

    def launch(self, output):
        raise NotImplementedError

    async def answers(self):
        raise NotImplementedError

    def spawn(self, command, output, **options):
        return spawn(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True, **options)

    async def start(self):
        with self.log.open("ab") as output:
            self.process = await asyncio.to_thread(self.launch, output)
        while not await self.answers():
            assert self.process.poll() is None, f"{self.name} ended:\n{self.log.read_text()[-3000:]}"
            await asyncio.sleep(0.2)
        self.running = True

    async def kill(self):
        """Crash the machine: its children die too."""
        self.running = False
        family = self._family()
        _signal(family, self.crash_signal)
        self.thaw(running=False)
        await self._ended()

    async def stop(self):
        self.running = False
        self.process.send_signal(signal.SIGTERM)
        await self._ended()

    def freeze(self):
        self.running, self._frozen = False, self._family()
        _signal(self._frozen, signal.SIGSTOP)

    def thaw(self, running=True):
        _signal(self._frozen, signal.SIGCONT)
        self.running, self._frozen = running, []

    async def _ended(self):
        while self.process and self.process.poll() is None:  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    def _family(self):
        if self.process is None or self.process.poll() is not None:
            return []
        try:
            parent = psutil.Process(self.process.pid)
            return [parent, *parent.children(recursive=True)]
        except psutil.NoSuchProcess:
            return []


async def together(*work):
    """Unlike `gather`, it cancels the rest when one fails, so that none starts a process after the run has ended."""
    async with asyncio.TaskGroup() as group:
        for each in work:
            group.create_task(each)


def _signal(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
