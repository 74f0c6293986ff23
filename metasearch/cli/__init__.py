"""The command line: parse, call, render. Heavy modules are imported by the commands that use them."""

import time

STARTED = time.monotonic()  # --time counts from here
