"""Names, keys and the format version of the core topics. `events.proto` describes the values."""

CLUSTER_CHANGES = "headend.cluster-changes"
ASSIGNMENTS = "headend.assignments"

FORMAT = 1

CHECKPOINT_KEY = "checkpoint"
CLUSTER_KEY = "cluster"
BITRATE_PREFIX = "bitrate/"
STREAM_PREFIX = "stream/"
STREAMER_PREFIX = "streamer/"
TOKEN_PREFIX = "token/"
