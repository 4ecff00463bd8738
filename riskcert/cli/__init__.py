"""The ``riskcert`` command."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from riskcert._wording import in_shell
from riskcert.cli.arguments import parse


def main(argv: Sequence[str] | None = None) -> int:
    """0 on success, 1 if a gate fails, and 2 for a mistake in the input."""
    args = parse(argv)
    with in_shell(), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(
            f"riskcert: warning: {message}", file=sys.stderr
        )
        try:
            return int(import_module(f"riskcert.cli.{args.command}").main(args))
        except BrokenPipeError:
            # The reader has gone; keep Python's own last flush from complaining too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except (ValueError, TypeError, OSError, LookupError, OverflowError, ImportError) as error:
            print(f"riskcert {args.command}: error: {error}", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            return 130
