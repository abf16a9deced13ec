"""The process that answers one question: a pickled cluster and request come in, and a line of base64 goes out."""

import gc
import os
import pickle
import sys
from base64 import b64encode

from headend.placement.api.capacity.answer import answer
from headend.v1.capacity_pb2 import GetCapacityRequest

_NICENESS = 10


def main() -> None:
    os.nice(_NICENESS)
    gc.set_threshold(200_000, 20, 100)  # each planner is many objects that all live as long as it does
    cluster, request = pickle.load(sys.stdin.buffer)
    response = answer(cluster, GetCapacityRequest.FromString(request))
    print(f"\n{b64encode(response.SerializeToString()).decode()}")


if __name__ == "__main__":
    main()
