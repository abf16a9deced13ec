import random

from headend.agent.replication.ranges import END_OF_TIME, kept, lacking
from headend.v1.renderer_pb2 import StreamConfig

S = 1_000_000


def seconds_in(ranges):
    return {second for start, end in ranges for second in range(start // S, end // S)}


def test_what_lacks_is_exactly_the_difference():
    chance = random.Random(1)
    for _ in range(500):
        theirs, ours = (
            [(start * S, (start + chance.randrange(12)) * S) for start in chance.sample(range(60), chance.randrange(7))]
            for _ in range(2)
        )
        assert seconds_in(lacking(theirs, ours)) == seconds_in(theirs) - seconds_in(ours)


def test_clocks_that_differ_by_a_moment_leave_nothing_lacking():
    assert lacking([(0, 10 * S)], [(S // 5, 5 * S), (5 * S + S // 5, 10 * S - S // 5)]) == []


def test_only_what_retention_or_a_hold_keeps_is_wanted():
    hold = {"start_time": {"seconds": 10}, "end_time": {"seconds": 20}}
    everything = (0, END_OF_TIME)
    aging = StreamConfig(retention={"outside_holds": {"max_age": {"seconds": 30}}}, holds=[hold])
    assert kept(aging, 100 * S, (15 * S, 90 * S)) == [(15 * S, 20 * S), (70 * S, 90 * S)]
    ending = StreamConfig(retention={"delete_time": {"seconds": 100}}, holds=[hold])
    assert kept(ending, 99 * S, everything) == kept(StreamConfig(), 99 * S, everything) == [everything]
    assert kept(ending, 100 * S, everything) == [(10 * S, 20 * S)]
