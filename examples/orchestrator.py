"""A saga orchestrator that knows only Kafka and two topics. It imports nothing of Headend.

It starts a channel, cuts a clip from its archive, analyses, encodes and publishes the clip, and moves the master to the
archive tier. If a step fails, it undoes the earlier ones, the last first.

    python examples/orchestrator.py rtsp://camera.example.com/main --kafka 127.0.0.1:9092

It keeps no state: all that a step needs travels in `operationContext`, and comes back with the response.
"""

import argparse
import asyncio
import json
import sys
import uuid
from datetime import UTC, datetime, timedelta

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

REQUESTS, RESPONSES = "headend.operation-requests", "headend.operation-responses"
STEPS = ("channel", "clip", "analysis", "encode", "publish", "shelve")


def request_for(saga):
    """The request of the step that the saga is at, as its type and its data."""
    if saga["failure"]:
        return saga["undo"][-1]
    master, encodes, now = f"{saga['folder']}/master.mp4", f"{saga['folder']}/encodes", datetime.now(UTC)
    match STEPS[saga["done"]]:
        case "channel":
            return "stream.create", {"stream": {"name": saga["stream"], "sources": [saga["source"]], "dvr": {}}}
        case "clip":
            times = {"from": now.isoformat(), "to": (now + timedelta(seconds=saga["seconds"])).isoformat()}
            return "archive.export", {"stream": saga["stream"], **times, "destinationUri": master}
        case "analysis":
            return "blob.analysis.create", {"blobUri": master}
        case "encode":
            inputs = [{"blobUri": master}]
            return "encode.create", {"inputs": inputs, "outputContainer": encodes, "transformName": "AdaptiveStreaming"}
        case "publish":
            return "mediaservices.locator.create", {"containerUri": encodes, "streamingPolicyName": saga["policy"]}
        case "shelve":
            return "blob.tier.change", {"blobUri": master, "accessTier": "Archive"}


def after_success(saga, data):
    if saga["failure"]:
        return saga | {"undo": saga["undo"][:-1]}
    undo = []
    match STEPS[saga["done"]]:
        case "channel":
            undo = [("stream.delete", {"name": saga["stream"]})]
        case "clip":
            undo = [("blob.delete", {"blobUri": data["blobUri"]})]
        case "encode":
            undo = [("blob.delete", {"blobUri": output["blobUri"]}) for output in data["outputs"]]
        case "publish":
            undo = [("mediaservices.locator.delete", {"locatorName": data["locatorName"]})]
            saga = saga | {"published": {"hlsUri": data["hlsUri"], "dashUri": data["dashUri"]}}
    return saga | {"done": saga["done"] + 1, "undo": saga["undo"] + undo}


def after_failure(saga, data):
    if saga["failure"]:  # what cannot be undone is reported, and the rest still is
        return saga | {"undo": saga["undo"][:-1], "left": [*saga["left"], saga["undo"][-1]]}
    undo = saga["undo"]
    if STEPS[saga["done"]] == "channel" and data.get("code") in ("deadline_exceeded", None):
        undo = [("stream.delete", {"name": saga["stream"]})]  # it was declared, and never went live
    return saga | {"failure": data.get("logEventMessage", "someone canceled a step"), "undo": undo}


def is_over(saga):
    return not saga["undo"] if saga["failure"] else saga["done"] == len(STEPS)


async def run(saga, kafka, prefix):
    reading = {"auto_offset_reset": "earliest", "isolation_level": "read_committed"}
    async with (
        AIOKafkaProducer(bootstrap_servers=kafka, enable_idempotence=True) as producer,
        AIOKafkaConsumer(prefix + RESPONSES, bootstrap_servers=kafka, **reading) as consumer,
    ):
        while not is_over(saga):
            kind, data = request_for(saga)
            # An id that follows from the state makes a request that is sent twice harmless.
            request_id = f"{saga['id']}-{saga['done']}-{len(saga['undo'])}-{'undo' if saga['failure'] else 'do'}"
            event = {"specversion": "1.0", "source": "/orchestrator", "id": request_id, "type": f"request.{kind}"}
            event["data"] = data | {"operationContext": saga}
            await producer.send_and_wait(prefix + REQUESTS, json.dumps(event).encode(), request_id.encode())
            ending = await ending_of(request_id, consumer)
            advance = after_success if ending["type"].endswith(".success") else after_failure
            saga = advance(ending["data"]["operationContext"], ending["data"])
    return saga


async def ending_of(request_id, consumer):
    async for record in consumer:
        if record.key == request_id.encode():
            response = json.loads(record.value)
            print(response["type"], file=sys.stderr)
            if response["type"].endswith((".success", ".failure", ".canceled")):
                return response
    raise ConnectionError("the consumer was stopped")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("source", help="the channel's URL. It travels in the context, so give none with a password")
    parser.add_argument("--kafka", default="127.0.0.1:9092")
    parser.add_argument("--kafka-prefix", default="")
    parser.add_argument("--stream", default="match")
    parser.add_argument("--seconds", type=float, default=10, help="the clip's length")
    parser.add_argument("--policy", default="clearStreamingOnly", help="a DRM policy makes the saga fail, and undo")
    options = parser.parse_args()
    saga_id = uuid.uuid4().hex[:12]
    saga = {"id": saga_id, "folder": f"store://local/clips/{saga_id}", "done": 0, "undo": [], "failure": "", "left": []}
    saga |= {name: getattr(options, name) for name in ("source", "stream", "seconds", "policy")}
    saga = asyncio.run(run(saga, options.kafka, options.kafka_prefix))
    result = {"failure": saga["failure"], "left": saga["left"]} if saga["failure"] else saga["published"]
    print(json.dumps(result | {"folder": saga["folder"]}))
    sys.exit(bool(saga["failure"]))


if __name__ == "__main__":
    main()
