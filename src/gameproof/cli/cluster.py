"""The Dask cluster that --scheduler names."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from gameproof._util.errors import InputError, installing
from gameproof.cli.messages import say

if TYPE_CHECKING:
    from distributed import Client

_CONNECT_SECONDS = 5


@contextmanager
def connected(address: str | None) -> Iterator["Client | None"]:
    """A client, which is Dask's default while it is open. Without an address, None."""
    if address is None:
        yield None
        return
    if find_spec("distributed") is None:
        raise InputError(f"--scheduler needs Dask. {installing('dask')}")
    from distributed import Client, KilledWorker

    remedy = "Give the address that the scheduler printed, such as tcp://10.0.0.5:8786."
    if not address.strip():  # Dask would start a cluster of its own
        raise InputError(f"--scheduler is empty. {remedy}")
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError, TypeError, RuntimeError):
        raise InputError(f"No Dask scheduler answers at {address}. {remedy}") from None
    with client:
        if not client.nthreads():
            say(f"The scheduler at {address} has no workers yet. The work waits for them.")
        if not all(client.run(lambda: find_spec("gameproof") is not None).values()):
            raise InputError(f"Workers at {address} lack gameproof. Install this version on each.")
        try:
            yield client
        except CancelledError:
            raise InputError(
                f"The scheduler at {address} stopped or dropped the work. See its log, and run the "
                "command again."
            ) from None
        except KilledWorker:
            raise InputError(
                f"The workers at {address} keep dying on the same task. Give each more memory, "
                "and the same version of gameproof as here."
            ) from None
