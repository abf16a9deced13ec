"""The handlers are loaded by the first request, which may come at a bad moment."""

import subprocess
import sys

WITHOUT_FILES = """
import resource
from contextlib import suppress
from headend.operations.handler import all_handlers

limits = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
with suppress(OSError, ImportError):
    print(len(all_handlers()))
resource.setrlimit(resource.RLIMIT_NOFILE, limits)
print("request.blob.delete" in all_handlers())
"""


def test_handlers_that_could_not_be_loaded_for_want_of_files_are_loaded_the_next_time():
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_FILES], capture_output=True, text=True, timeout=60, check=False
    )
    assert done.stdout == "True\n", done.stderr
