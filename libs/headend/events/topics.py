"""The topics, and the keys and format version of the two core ones, whose values `events.proto` describes."""

CLUSTER_CHANGES = "headend.cluster-changes"
ASSIGNMENTS = "headend.assignments"
PULSE = "headend.pulse"  # one key, which inventory writes at an interval
UPTIME = "headend.uptime"  # `uptime.proto` describes its values

ALERT_STATE = "headend.alert-state"  # placement's open problems and latest alerts, which operations delivers
ALERTS = "headend.alerts"

OPERATION_REQUESTS = "headend.operation-requests"
OPERATION_RESPONSES = "headend.operation-responses"
OPERATION_DEAD_LETTERS = "headend.operation-dead-letters"
# These keep every record for a time. The core topics keep the last record of every key.
UNCOMPACTED_TOPICS = (OPERATION_REQUESTS, OPERATION_RESPONSES, OPERATION_DEAD_LETTERS, ALERTS)

FORMAT = 1
# The same with encrypted secrets. It stops a renderer of release 1, which would send streamers the redacted sources.
ENCRYPTED_FORMAT = 2
PULSE_SECONDS = 5.0

CHECKPOINT_KEY = "checkpoint"
CLUSTER_KEY = "cluster"
PULSE_KEY = "inventory"
TERM_KEY = "term"  # random text that a placement appends when it begins to lead
BITRATE_PREFIX = "bitrate/"
HOLD_PREFIX = "hold/"
OBSERVED_PREFIX = "observed/"
PROCESSING_PREFIX = "processing/"
STREAM_PREFIX = "stream/"
STREAMER_PREFIX = "streamer/"
TOKEN_PREFIX = "token/"
