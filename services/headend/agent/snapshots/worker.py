"""The process that decodes. It reads jobs from its input, and answers each on its output as soon as it is done.

A job and an answer are each a line of JSON, followed by as many bytes as its `size` says.
"""

import json
import os
import sys
import threading
import time
from typing import Any, BinaryIO

from headend.agent.snapshots.jpeg import NoFrameError, encoded, live_frame, recorded_frame

_NICENESS = 10  # live video and heartbeats come first


def main() -> None:
    os.nice(_NICENESS)
    answers, lock = os.fdopen(os.dup(sys.stdout.fileno()), "wb"), threading.Lock()
    # The agent reads both outputs as one, and nothing may come between an answer's bytes.
    for output in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), output.fileno())
    for line in sys.stdin.buffer:
        job = json.loads(line)
        arguments = job, sys.stdin.buffer.read(job["size"]), answers, lock
        threading.Thread(target=_answer, args=arguments, daemon=True).start()


def _answer(job: dict[str, Any], mp4: bytes, answers: BinaryIO, lock: threading.Lock) -> None:
    jpeg, error = b"", ""
    try:
        seconds = job["seconds"]
        frame = live_frame(job["url"], seconds) if job["url"] else recorded_frame(mp4, seconds, last=job["last"])
        jpeg = encoded(frame, job["width"], enlarge=job["enlarge"])
    except NoFrameError as cause:
        error = str(cause)
    except Exception as cause:  # every job gets its answer
        error = f"the decoder failed with {type(cause).__name__}"
    heading = {"id": job["id"], "size": len(jpeg), "error": error, "cpu_seconds": time.thread_time()}
    with lock:
        answers.write(json.dumps(heading).encode() + b"\n" + jpeg)
        answers.flush()


if __name__ == "__main__":
    main()
