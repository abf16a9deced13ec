name: what writes leaves a machine that cannot write, and its archive is still served
streamers:
  - {name: a, private_url: "rtsp://127.0.0.1:9", status: {archive_disks: 1, archive_failing: true, archives: [cam]}}
  - {name: b, status: {archive_disks: 1}}
streams: [{name: cam, dvr: {}}, {name: tv}]
before: [cam ingest a, tv ingest a]
layout: [cam ingest b, cam dvr_parts a, tv ingest a]
changes: [remove cam ingest a cannot_write, add cam ingest b cannot_write, add cam dvr_parts a remnant]
---
name: with nowhere to go, a role that cannot be written stays and is unmet
streamers: [{name: a, status: {archive_disks: 1, archive_failing: true}}, {name: b}]
streams: [{name: cam, dvr: {}}, {name: new, dvr: {}}]
before: [cam ingest a]
layout: [cam ingest a]
unmet: [cam ingest, new ingest]
changes: []
---
name: a recorder that cannot write gives way to its backup, and the ingest stays
streamers:
  - {name: a, status: {archive_disks: 1, archive_failing: true}}
  - {name: d1, kind: dvr, status: {archive_disks: 1, archive_failing: true}}
  - {name: d2, kind: dvr, status: {archive_disks: 1}}
streams: [{name: cam, dvr: {backups: 1}}]
before: [cam ingest a, cam dvr_record d1, cam dvr_backup d2]
layout: [cam ingest a, cam dvr_record d2]
unmet: [cam dvr_backup]
changes: [remove cam dvr_record d1 cannot_write, remove cam dvr_backup d2 promotion, add cam dvr_record d2 promotion]
---
name: a backup that cannot be written is not promoted
streamers:
  - {name: a, status: {archive_disks: 1, connection: offline}}
  - {name: b, status: {archive_disks: 1, archive_failing: true}}
streams: [{name: cam, dvr: {backups: 1}}]
before: [cam ingest a, cam dvr_backup b]
layout: [cam ingest a, cam dvr_backup b]
unmet: [cam ingest, cam dvr_backup]
---
name: a machine whose signal is lost stays frozen, though it could not write
streamers:
  - {name: a, status: {archive_disks: 1, archive_failing: true, connection: signal_lost}}
  - {name: b, status: {archive_disks: 1}}
streams: [{name: cam, dvr: {}}]
before: [cam ingest a]
layout: [cam ingest a]
---
name: over its stream limit, a machine that cannot write keeps the stream that does not record
streamers:
  - {name: a, limits: {streams: 1}, status: {archive_disks: 1, archive_failing: true}}
  - {name: b, status: {archive_disks: 1}}
streams: [{name: atv}, {name: cam, dvr: {}}]
before: [atv ingest a, cam ingest a]
layout: [atv ingest a, cam ingest b]
