"""What aiokafka's public API cannot do. Each module says why, and `tests/eventlog/test_kafka_internals.py` tests that.

No other code may import aiokafka's connections, requests or record codecs: ruff's `banned-api` sees to that.
"""
