"""promtool runs the rules on made-up series. `test_local_target` checks their names against a running cluster."""

import yaml

from tests.deploy.alerts import FILE, RULES
from tests.deploy.rig import DEPLOY, output

SERVICES = ("inventory", "placement", "renderer", "operations", "console")
MINUTES = 180


def steady(value):
    return f"{value}+0x{MINUTES}"


RISING, BRIEF = f"0+1x{MINUTES}", f"0+0x9 1 0+0x{MINUTES}"
UP = 'up{{job="headend", service="{}", instance="{}"}}'.format
LEADER = 'headend_leader{{topic="headend.assignments", instance="{}"}}'.format

# With a standby, a drain, refused callers, busy workers, and backlogs that pass.
HEALTHY = {
    **{UP(service, instance): steady(1) for service in SERVICES for instance in "ab"},
    UP("renderer", "b"): f"1+0x9 0 0 0 1+0x{MINUTES}",
    LEADER("a"): f"1+0x9 0+0x{MINUTES}",
    LEADER("b"): f"0+0x10 1+0x{MINUTES}",
    'headend_unmet_demands{role="ingest"}': BRIEF,
    'headend_unmet_demands{role="record"}': BRIEF,
    'headend_streams{state="failing"}': BRIEF,
    'headend_standbys{state="ready"}': steady(2),
    'headend_standbys{state="starting"}': BRIEF,
    'headend_disk_problems{fault="missing"}': BRIEF,
    'headend_streams_down{cause="starting"}': BRIEF,
    'headend_streams_not_recorded{cause="starting"}': BRIEF,
    'headend_stream_outages_total{cause="interrupted"}': steady(4),
    "headend_streams_short_of_copies": BRIEF,
    "headend_disks_nearly_full": BRIEF,
    "headend_alert_backlog": BRIEF,
    "headend_brake": steady(0),
    'headend_streamers{state="online"}': steady(5),
    'headend_streamers{state="offline"}': BRIEF,
    'headend_moves_total{cause="drain"}': RISING,
    'headend_moves_total{cause="streamer_offline"}': f"0+0x9 50+0x{MINUTES}",
    "headend_outbox_backlog": BRIEF,
    'headend_consumer_lag{consumer="renderer"}': BRIEF,
    'headend_delivery_seconds_bucket{le="5"}': RISING,
    'headend_delivery_seconds_bucket{le="10"}': RISING,
    'headend_delivery_seconds_bucket{le="+Inf"}': RISING,
    'headend_rpc_errors_total{method="m", code="NOT_FOUND"}': RISING,
    'headend_open_operations{lane="encode"}': steady(3),
    'headend_operations_total{lane="encode"}': RISING,
}
# None takes a series away.
FAULTS = {
    "HeadendStreamsOffAir": {'headend_unmet_demands{role="ingest"}': steady(1)},
    "HeadendStreamsDown": {'headend_streams_down{cause="ingest_failing"}': steady(1)},
    "HeadendStreamsNotRecorded": {'headend_streams_not_recorded{cause="recorder_failing"}': steady(1)},
    "HeadendStreamOutages": {'headend_stream_outages_total{cause="interrupted"}': f"4+0x9 5+0x{MINUTES}"},
    "HeadendCopiesShort": {"headend_streams_short_of_copies": steady(1)},
    "HeadendDisksNearlyFull": {"headend_disks_nearly_full": steady(1)},
    "HeadendAlertsUndelivered": {"headend_alert_backlog": steady(3)},
    "HeadendDiskProblem": {'headend_disk_problems{fault="missing"}': steady(1)},
    "HeadendStreamsFailing": {'headend_streams{state="failing"}': steady(1)},
    "HeadendRecordingsUnplaced": {'headend_unmet_demands{role="record"}': steady(1)},
    "HeadendStandbysNotReady": {
        'headend_standbys{state="unplaced"}': steady(1),
        'headend_unmet_demands{role="standby"}': steady(1),
    },
    "HeadendBrakeOn": {"headend_brake": steady(1)},
    "HeadendStreamersOffline": {'headend_streamers{state="offline"}': steady(1)},
    "HeadendStreamsKeepMoving": {'headend_moves_total{cause="streamer_offline"}': RISING},
    "HeadendServiceDown": {UP("placement", "a"): None, UP("placement", "b"): None},
    "HeadendReplicaDown": {UP("placement", "a"): steady(0)},
    "HeadendNoLeader": {LEADER("b"): steady(0)},
    "HeadendDatabaseDown": {'headend_streamers{state="online"}': None, 'headend_streamers{state="offline"}': None},
    "HeadendWritesUnpublished": {"headend_outbox_backlog": RISING},
    "HeadendConsumerBehind": {'headend_consumer_lag{consumer="renderer"}': steady(2)},
    "HeadendDeliverySlow": {'headend_delivery_seconds_bucket{le="5"}': steady(0)},
    "HeadendCallsFailing": {'headend_rpc_errors_total{method="m", code="INTERNAL"}': RISING},
    "HeadendOperationsStuck": {'headend_operations_total{lane="encode"}': steady(7)},
}


def case(series, alerts):
    minutes = MINUTES if alerts in ([], ["HeadendOperationsStuck"]) else 60  # no other rule waits as long
    ever_fired = 'group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[1d]))'
    expected = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts]
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items() if values],
        "promql_expr_test": [{"expr": ever_fired, "eval_time": f"{minutes}m", "exp_samples": expected}],
    }


def test_each_fault_fires_its_own_alert_alone_and_a_healthy_cluster_fires_none(tmp_path):
    assert FAULTS.keys() == RULES.keys()
    cases = [case(HEALTHY, []), *(case(HEALTHY | fault, [alert]) for alert, fault in FAULTS.items())]
    file = tmp_path / "cases.yaml"
    file.write_text(yaml.safe_dump({"rule_files": [str(FILE)], "evaluation_interval": "1m", "tests": cases}))
    output("promtool", "test", "rules", file)


def test_the_scrape_config_is_valid():
    output("promtool", "check", "config", "--syntax-only", DEPLOY / "prometheus" / "prometheus.yaml")
