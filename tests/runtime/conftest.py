import contextlib
import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import nearish
vectors = np.random.default_rng(0).standard_normal((3000, 16), np.float32)
"""


class Child(subprocess.Popen):
    def finish(self):
        """What it printed to standard output and to standard error. It must succeed."""
        output, errors = self.communicate(timeout=600)
        assert self.returncode == 0, errors
        return output.strip(), errors


@pytest.fixture
def python(tmp_path):
    """Starts a script in another process, in `tmp_path`, with nearish imported and `vectors` defined."""
    with contextlib.ExitStack() as stack:

        def start(script, **environment):
            command = [sys.executable, "-u", "-c", PRELUDE + textwrap.dedent(script)]
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            child = stack.enter_context(Child(command, cwd=tmp_path, env=os.environ | environment, text=True, **pipes))
            stack.callback(child.kill)
            return child

        yield start
