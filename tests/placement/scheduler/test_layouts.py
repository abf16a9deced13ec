from itertools import product

from google.protobuf.timestamp_pb2 import Timestamp

from headend.model.layout import Action, Cause, Change, Role
from headend.placement.scheduler.layouts import FirstLayouts, changed


def test_a_first_layout_is_the_same_whatever_streams_came_before_it():
    time = Timestamp(seconds=1_800_000_000, nanos=5)
    first_layouts = FirstLayouts(time)
    names, roles = ("a-long-name" * 15, "b", "site/c"), (Role.INGEST, Role.DVR_CLEANUP)
    for name, streamer, role, cause in product(names, "xy", roles, (Cause.DEMAND, Cause.ORPHAN)):
        addition = Change(Action.ADD, name, streamer, role, cause)
        assert first_layouts.after(addition) == changed(name, None, [addition], time).SerializeToString()
