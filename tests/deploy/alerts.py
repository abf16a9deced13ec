"""The series that the alert rules ask for, and those that a process really gives."""

import re

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.deploy.rig import DEPLOY

FILE = DEPLOY / "prometheus" / "alerts.yaml"
RULES = {rule["alert"]: rule for group in yaml.safe_load(FILE.read_text())["groups"] for rule in group["rules"]}


def series_in_rules():
    """Each name, each (name, label) that is matched or grouped by, and each (name, label, value) that is compared."""
    found = set()
    for rule in RULES.values():
        pattern = r"(?:by \((\w+)\) \((?:rate\()?)?(headend_\w+)(?:\{(.*?)\})?"
        for grouping, name, matchers in re.findall(pattern, rule["expr"]):
            found |= {(name,), (name, grouping)} - {(name, "")}
            for label, operator, value in re.findall(r'(\w+)([=!~]+)"(.*?)"', matchers):
                # A series for an error's code begins with the first such error.
                found |= {(name, label)} if operator == "=~" else {(name, label, each) for each in value.split("|")}
    return found


def series_in_scrape(page):
    found = set()
    for family in text_string_to_metric_families(page):
        for sample in family.samples:
            found.add((sample.name,))
            for label, value in sample.labels.items():
                found |= {(sample.name, label), (sample.name, label, value)}
    return found
