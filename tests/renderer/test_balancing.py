from collections import Counter

from headend.renderer.balancing import Balancer
from headend.renderer.inputs import Details, Machine, ViewerLoad
from headend.v1.streamer_pb2 import Streamer


def edge(limit=None, **load):
    return Machine(load=ViewerLoad(**load), details=Details(Streamer(limits={"network_kbps": limit})))


def burst(size, balancer=None, now=0, **machines):
    balancer, sent = balancer or Balancer(), Counter()
    for _ in range(size):
        name = balancer.choose(list(machines), machines, 1_000, now)
        balancer.note_viewer(name, 1_000, now)
        sent[name] += 1
    return sent


def test_a_burst_between_two_reports_levels_the_edges():
    assert burst(90, a=edge(viewers=30), b=edge(network_kbps=60_000), c=edge()) == {"a": 30, "c": 60}


def test_a_burst_is_shared_by_network_limit_and_by_idle_cpu():
    assert burst(100, a=edge(300_000), b=edge(100_000)) == {"a": 75, "b": 25}
    assert burst(100, a=edge(cpu_percent=20), b=edge(cpu_percent=80)) == {"a": 80, "b": 20}


def test_an_edge_over_a_limit_gets_viewers_only_when_all_are():
    assert burst(50, a=edge(cpu_percent=91), b=edge(network_kbps=900_000)) == {"b": 50}
    assert burst(4, a=edge(0), b=edge(0)) == {"a": 2, "b": 2}


def test_those_who_were_sent_stop_counting_once_reports_have_had_time_to_show_them():
    balancer = Balancer()
    burst(100, balancer, a=edge())
    assert burst(1, balancer, now=5, a=edge(), b=edge(viewers=10)) == {"b": 1}
    assert burst(1, balancer, now=120, a=edge(), b=edge(viewers=10)) == {"a": 1}
