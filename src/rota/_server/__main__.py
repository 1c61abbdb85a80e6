"""A server in the background. It reads a StartRequest on standard input, and writes a StartResult on output."""

import atexit
import gc
import json
import os
import sys

from rota._api.startup import StartRequest, StartResult
from rota._errors import InputError, RotaError
from rota._home import Home
from rota._plain import from_plain, to_plain
from rota._server.process.loading import loading

with loading():
    from rota._server.serve import serve
    from rota._store.errors import DeposedError


def main() -> None:
    request = from_plain(StartRequest, json.load(sys.stdin))
    if os.fork():  # the server must not be the child of whichever command happened to start it
        os._exit(0)
    atexit.register(gc.freeze)  # `rota down` would wait for the last collections
    try:
        serve(Home.locate(), request, on_ready=lambda: _answer(StartResult()))
    except DeposedError:  # which is in the log already, and nobody waits for an answer any more
        sys.exit(1)
    except (RotaError, OSError) as error:  # on a full disk, a traceback would reach no log
        _answer(StartResult(str(error), bad_input=isinstance(error, InputError)))
        sys.exit(1)


def _answer(result: StartResult) -> None:
    try:
        os.write(sys.stdout.fileno(), json.dumps(to_plain(result)).encode())
    except BrokenPipeError:
        pass  # the command was interrupted, and others may be about to use this server
    finally:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # closes the pipe, which the command waits for


if __name__ == "__main__":
    main()
