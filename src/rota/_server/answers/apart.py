"""Puts a question to a process of its own. A thread would share the interpreter's lock, and could not be stopped."""

import asyncio
import logging
import pickle
import subprocess
import sys
from contextlib import suppress

logger = logging.getLogger(__name__)


async def ask_apart(module: str, pickled: bytes, wanted: str, seconds: float) -> object:
    """None if there was no answer in time. `wanted` is for the log, like 'forecast for job 7'."""
    child = None
    try:
        async with asyncio.timeout(seconds):
            child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", module),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,  # out of reach of a Ctrl-C meant for the server
            )
            answer, _ = await child.communicate(pickled)
        if child.returncode == 0:
            return pickle.loads(answer)
        logger.warning("No %s: its process ended with status %s.", wanted, child.returncode)
    except TimeoutError:
        logger.warning("No %s within %g seconds.", wanted, seconds)
    except OSError as error:
        logger.warning("No %s: %s", wanted, error)
    finally:
        if child and child.returncode is None:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()
    return None
