import random

import pytest
from google.protobuf.timestamp_pb2 import Timestamp

from headend.model.layout import Action, Cause, Change, Role
from headend.model.roles import COUNTED_ROLES
from headend.placement.scheduler.first_layouts import FirstLayouts
from headend.placement.scheduler.layouts import changed, extended


@pytest.mark.parametrize("time", [Timestamp(), Timestamp(seconds=1_800_000_000, nanos=5)])
def test_a_layout_that_is_joined_from_pieces_has_the_bytes_that_protobuf_would_write(time):
    rng, first_layouts = random.Random(0), FirstLayouts(time)
    for _ in range(400):
        name = rng.choice("abé") * rng.choice([1, 1, 2, 10, 18, 26, 100, 110, 127, 128, 200])
        streamers = rng.sample([*(f"s{number}" for number in range(80)), "long" * 30], 80)
        counted, edges = rng.choice([(1, 0), (1, 0), (0, 2), (3, 1), (2, 8), (1, 9), (10, 0), (50, 12)])
        gains = (
            *((streamer, rng.choice(COUNTED_ROLES)) for streamer in sorted(streamers[:counted])),
            *((streamer, Role.EDGE) for streamer in sorted(streamers[counted : counted + edges])),
        )
        additions = [Change(Action.ADD, name, *gain, Cause.DEMAND) for gain in gains]
        expected = changed(name, None, additions, time).SerializeToString()
        assert first_layouts.of(name, gains) == first_layouts.of(name, gains) == expected

        later = (
            (streamers[-1], Role.INGEST),
            *((streamer, Role.EDGE) for streamer in streamers[-rng.randint(2, 12) : -1]),
        )
        additions = [Change(Action.ADD, name, *gain, Cause.DEMAND) for gain in later]
        assert (
            extended(expected, first_layouts.of(name, later))
            == changed(name, expected, additions, time).SerializeToString()
        )
