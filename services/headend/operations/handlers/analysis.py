"""`blob.analysis.create`."""

from headend.operations.data import Data
from headend.operations.engine.handler import Lane, handles
from headend.operations.engine.job import Job
from headend.operations.media.fetching import fetch, workbench
from headend.operations.media.probing import analyse
from headend.operations.protocol import Json


class Analyse(Data):
    blob_uri: str


class Analysed(Data):
    blob_uri: str
    analysis_result: Json


@handles("blob.analysis.create", family="blob.analysis", lane=Lane.TRANSFER)
async def create(data: Analyse, job: Job) -> Analysed:
    blob, bench = job.surroundings.stores.blob(data.blob_uri), await workbench(job)
    return Analysed(blob_uri=blob.uri, analysis_result=await analyse(bench, await fetch(bench, blob), blob.uri))
