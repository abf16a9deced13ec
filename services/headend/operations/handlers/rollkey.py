"""`rollkey.storage`."""

from headend.operations.blobstores.local import LocalStore
from headend.operations.blobstores.threads import run_write
from headend.operations.data import Data
from headend.operations.errors import Code, OperationError
from headend.operations.handler import handles
from headend.operations.job import Job


class Roll(Data):
    """The request to replace a local store's signing key, which is also its response."""

    account: str
    key_name: str = "key1"  # a local store has one key, whatever it is called, so no roll leaves a leaked URL working


@handles("rollkey.storage")
async def roll_key(data: Roll, job: Job) -> Roll:
    store = job.dependencies.stores.named(data.account)
    if not isinstance(store, LocalStore):
        raise OperationError(Code.UNSUPPORTED, f"{store.name} is not a local store: roll its keys at its provider")
    await run_write(store, store.roll_key, job.key)
    return data
