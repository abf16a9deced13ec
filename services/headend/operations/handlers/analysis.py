"""`blob.analysis.create`."""

from headend.operations.data import Data
from headend.operations.handler import Lane, handles
from headend.operations.job import Job
from headend.operations.media.fetching import fetch, open_workspace
from headend.operations.media.probing import analyse
from headend.operations.protocol import Json


class Analyse(Data):
    """The request for a blob's analysis."""

    blob_uri: str


class Analysed(Data):
    """A blob, with its metadata and ffprobe's report on it."""

    blob_uri: str
    blob_metadata: dict[str, str]
    analysis_result: Json


@handles("blob.analysis.create", family="blob.analysis", lane=Lane.TRANSFER)
async def create(data: Analyse, job: Job) -> Analysed:
    blob, workspace = job.dependencies.stores.blob(data.blob_uri), await open_workspace(job)
    report = await analyse(workspace, await fetch(workspace, blob), blob.uri)
    metadata = dict((await blob.stat()).properties.metadata)
    return Analysed(blob_uri=blob.uri, blob_metadata=metadata, analysis_result=report)
