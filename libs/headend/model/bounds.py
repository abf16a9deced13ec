"""Every stated limit on input. Each is well above real use, and keeps one entity far below the size of a log record."""

from datetime import timedelta

MIN_INT32 = -(2**31)
MAX_INT32 = 2**31 - 1

# Lengths, in characters.
MAX_NAME_LENGTH = 200
MAX_WORD_LENGTH = 200
MAX_TITLE_LENGTH = 2000
MAX_URL_LENGTH = 4096
MAX_KEY_LENGTH = 1024
MAX_HEADER_LENGTH = 4096

# One stream or streamer.
MAX_LABELS = 256
MAX_SOURCES = 32
MAX_BACKUPS = 100
MAX_PIXELS = 16_384
MAX_FPS = 1000
MAX_RENDITIONS = 6
MAX_RENDITION_KBPS = 100_000  # the ingest keeps their latest segments in memory
MAX_PROGRAM = 65_535
MIN_RETENTION = timedelta(seconds=1)
MAX_RETENTION = timedelta(days=36_500)
MAX_ARCHIVES = 1_000_000
MAX_HOLDS = 1_000  # that are not released

# One range of the archive that a viewer asks for.
MAX_PLAYLIST_RANGE = timedelta(hours=24)
MAX_DOWNLOAD_RANGE = timedelta(hours=6)

# One report of a streamer.
MAX_REPORTED_ARCHIVES_BYTES = 300_000
MAX_REPORTED_STREAMS_BYTES = 450_000
MAX_REPORTED_HARDWARE_BYTES = 3_000
MAX_ERROR_LENGTH = 500  # also of a warning's message, and of its cure
MAX_WARNINGS = 8  # of one stream
MAX_WARNING_CODE_LENGTH = 40
MAX_AUDIO_TRACKS = 16
MAX_CODEC_LENGTH = 32  # also of a language

# How long an online streamer may take to apply a config before that counts as a failure.
MAX_APPLY_SECONDS = 30
MAX_NAMES_PER_CALL = 1_000

# The history of uptime.
UPTIME_RETENTION = timedelta(days=90)
MAX_UPTIME_BYTES_PER_STREAM = 128_000
MAX_UPTIME_BYTES = 500_000_000
MAX_CAUSE_LENGTH = 300

# One stream's layout. With the backups, and at the longest names, these fit in one log record.
MAX_EDGES = 1_000  # in one namespace
MAX_REMNANTS = 1_000

# Tests of sources, on one streamer.
MAX_SOURCE_TESTS = 4
MAX_SOURCE_TEST_SECONDS = 45

# One cluster file, or one Apply.
MAX_STREAMS = 1_000_000
MAX_STREAMERS = 100_000
MAX_ASSIGNMENTS = 10_000_000
MAX_FILE_BYTES = 256 * 2**20
MAX_VALUES = 20_000_000  # in YAML, a stream with a title, a source, two labels and a recording has 18
MAX_NESTING = 32
MAX_ALIASED_VALUES = 10_000_000
MAX_REPORTED_VIOLATIONS = 20
