"""Runs probes in worker processes, so that a crash or a hang costs only the probe that caused it."""

from __future__ import annotations

import collections
import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, Dict

from . import MARKER

Message = Dict[str, Any]


class Worker:
    """A Python process that answers one request at a time."""

    def __init__(self, sources: dict[str, str], command: str, env: dict[str, str]) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [sys.executable, "-c", command],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env={**os.environ, **env},
            start_new_session=True,
        )
        self.replies: queue.Queue[Message | None] = queue.Queue()
        self.output: collections.deque[bytes] = collections.deque(maxlen=16)
        self.drain = threading.Thread(target=self.keep_output, args=(self.process.stderr,), daemon=True)
        self.drain.start()
        threading.Thread(target=self.read_replies, args=(self.process.stdout,), daemon=True).start()
        self.send(sources)
        self.send({"role": "worker"})

    def keep_output(self, stream: IO[bytes]) -> None:
        self.output.extend(iter(lambda: stream.readline(500), b""))

    def read_replies(self, stream: IO[bytes]) -> None:
        for line in stream:
            if line.startswith(MARKER.encode()):
                self.replies.put(json.loads(line[len(MARKER) :]))
        self.replies.put(None)

    def send(self, message: Message) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):  # ask() learns of the death from the replies
            self.process.stdin.write(json.dumps(message).encode() + b"\n")
            self.process.stdin.flush()

    def ask(self, request: Message) -> Message:
        self.send(request)
        try:
            reply = self.replies.get(timeout=request["timeout"])
        except queue.Empty:
            return self.failure("timeout", f"no answer within {request['timeout']:g} s")
        if reply is not None:
            return reply
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        code = self.process.returncode or 0
        return self.failure("crash", f"Python died: {signal.strsignal(-code) if code < 0 else f'exit code {code}'}")

    def failure(self, kind: str, message: str) -> Message:
        self.end()
        self.drain.join(1)
        detail = b"".join(self.output.copy()).decode(errors="replace")
        return {"failure": {"kind": kind, "message": message, "detail": detail}}

    def end(self) -> None:
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):  # it may be stuck in the driver
                self.process.wait(10)


class Session:
    """The probes that share a process, and so their imports, for as long as none of them fails."""

    printing = threading.Lock()

    def __init__(self, sources: dict[str, str], command: str, requests: list[Message]) -> None:
        self.sources, self.command = sources, command
        self.together = [request for request in requests if not request.get("alone")]
        self.alone = [request for request in requests if request.get("alone")]
        self.worker: Worker | None = None

    def run_together(self) -> None:
        for request in self.together:
            self.run(request)
        if not self.alone:
            self.end()
        elif not self.worker:  # pay for the imports now, side by side with the others
            self.ask({**self.alone[0], "import_only": True})

    def run_alone(self) -> None:
        for request in self.alone:
            self.run(request)
        self.end()

    def run(self, request: Message) -> None:
        started, shared = time.monotonic(), self.worker is not None
        reply = self.ask(request)
        if "failure" in reply and shared and request.get("retry"):
            reply = self.ask(request)
        reply.update(name=request["name"], seconds=round(time.monotonic() - started, 3))
        with self.printing:
            print("\n" + MARKER + json.dumps(reply), flush=True)

    def ask(self, request: Message) -> Message:
        self.worker = self.worker or Worker(self.sources, self.command, request.get("env", {}))
        reply = self.worker.ask(request)
        if "failure" in reply:  # an error of CUDA's sticks to the process
            self.end()
        return reply

    def end(self) -> None:
        if self.worker:
            self.worker.end()
        self.worker = None


def main(sources: dict[str, str], order: Message) -> None:
    processes: dict[str, list[Message]] = {}
    for request in order["requests"]:
        processes.setdefault(request["process"], []).append(request)
    sessions = [Session(sources, order["command"], requests) for requests in processes.values()]
    if not order["serial"]:
        with ThreadPoolExecutor(len(sessions)) as pool:
            list(pool.map(Session.run_together, sessions))
    for session in sessions:
        if order["serial"]:
            session.run_together()
        session.run_alone()
