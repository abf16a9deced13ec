"""A database that was restored from a backup has forgotten edits, and must not delete archives by what it remembers.

A restore shows as a topic, or a streamer's config, with a revision that this database never gave out.
"""

import logging
from collections.abc import Iterable

from headend.events.topics import CLUSTER_KEY
from headend.inventory.api.report_checks import MAX_REVISION
from headend.inventory.storage.repository import timestamp
from headend.inventory.storage.store import Write
from headend.inventory.storage.tables import CLUSTER
from headend.v1.events_pb2 import ClusterRecord

log = logging.getLogger(__name__)

# Other streamers may hold later revisions than the first one that reveals the restore.
_REVISION_GAP = 1_000_000


def detect_restore(write: Write, revisions: Iterable[int]) -> None:
    """Note a restore if an approved streamer reports a config revision that this database has not reached."""
    # One absurd revision must not lift the cluster to revisions that no other streamer may report.
    seen = max((revision for revision in revisions if revision < MAX_REVISION // 2), default=0)
    if seen > write.cluster.revision:
        note_restore(write, seen)


def note_restore(write: Write, seen_revision: int = 0) -> None:
    """Hold all deletion of archives, and raise the revision past any that the fleet may have seen."""
    log.warning("the database was restored from a backup: no archive is deleted until `headend approve-cleanup --all`")
    write.revision = max(write.revision, seen_revision) + _REVISION_GAP
    write.sql.execute(CLUSTER.update(), {"restore_time": write.now})
    publish_cluster(write)


def end_deletion_hold(write: Write) -> None:
    write.sql.execute(CLUSTER.update(), {"restore_time": None})
    publish_cluster(write)


def publish_cluster(write: Write) -> None:
    """Add the cluster's record, with its secret and any restore time, to the write."""
    cluster = write.sql.execute(CLUSTER.select()).one()
    record = ClusterRecord(secret=cluster.secret, restore_time=cluster.restore_time and timestamp(cluster.restore_time))
    if cluster.link_key:
        record.link_key.ParseFromString(cluster.link_key)
    write.records[CLUSTER_KEY] = record.SerializeToString()
