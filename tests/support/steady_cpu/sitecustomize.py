"""Shows the agents of the tests a machine that is always 1% busy, so that no layout depends on this machine's load.

On a saturated machine any expected cost passes even a CPU limit of 100, and placement moves the stream.
`tests/conftest.py` puts this folder on PYTHONPATH, so Python runs this file in every process that a test starts.
"""

import sys
import time
from collections import namedtuple

_Times = namedtuple("_Times", ["user", "idle"])


def _steady_times():
    now = time.monotonic()
    return _Times(user=0.01 * now, idle=0.99 * now)


def _may_be_an_agent(script="", command="", *_):
    return script.endswith("/fork_server.py") or (script.endswith("/headend") and command == "agent")


if _may_be_an_agent(*sys.argv):
    import psutil

    psutil.cpu_times = _steady_times
