"""`mediaservices.locator.list`."""

from datetime import UTC, datetime
from functools import partial

from headend.operations.blobstores.store import LOCATORS_FOLDER, Key
from headend.operations.data import Data, Paged
from headend.operations.errors import Code, OperationError
from headend.operations.handler import handles
from headend.operations.job import Job
from headend.operations.media.packaging import DASH, HLS
from headend.operations.media.web import url_of
from headend.operations.storage import locators
from headend.operations.storage.records import Locator


class Listing(Paged):
    """The request to list the locators of one container, or all."""

    container_uri: str | None = None


class Entry(Data):
    """One locator of a list."""

    locator_name: str
    container_uri: str
    hls_uri: str
    dash_uri: str | None
    start_time: datetime | None
    end_time: datetime | None


class Listed(Data):
    """One page of locators, in order of name."""

    locators: list[Entry]
    next_page_token: str


@handles("mediaservices.locator.list")
async def list_locators(data: Listing, job: Job) -> Listed:
    under = ""
    if data.container_uri is not None:
        if (folder := job.dependencies.stores.folder(data.container_uri)).prefix:
            raise OperationError(
                Code.INVALID_DATA, "data.containerUri: locators are listed by container, not by folder"
            )
        under = f"{folder.store.named(Key(folder.container, ''))}/"
    read = partial(locators.page, under=under, after=data.page_token, most=data.page_size + 1)
    found = await job.dependencies.database.read(read)
    page = found[: data.page_size]
    return Listed(
        locators=[_entry(locator, job.dependencies.public_url) for locator in page],
        next_page_token=page[-1].name if len(found) > len(page) else "",
    )


def _entry(locator: Locator, public_url: str) -> Entry:
    start, end = (
        datetime.fromtimestamp(each, UTC) if each else None for each in (locator.start_time, locator.end_time)
    )
    return Entry(
        locator_name=locator.name,
        container_uri=locator.folder.rpartition(f"/{LOCATORS_FOLDER}/")[0],
        hls_uri=url_of(public_url, locator, HLS),
        dash_uri=None if locator.key else url_of(public_url, locator, DASH),
        start_time=start,
        end_time=end,
    )
