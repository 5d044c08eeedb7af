"""The `firmlog` command, which is also `python -m firmlog`."""

import signal
import sys

from ._firmlog import run_command


def main() -> int:
    """Runs the command and returns its exit status."""
    # Python's handler only sets a flag, which nobody would look at until the command ends.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(["firmlog", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
