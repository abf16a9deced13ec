name: a standby leaves the ingest's zone, although it prefers a streamer there
streamers: [{name: a, zone: r1, labels: [x]}, {name: b, zone: r1, labels: [x]}, {name: c, zone: r2}]
streams: [{name: tv, standby: true, labels: [preferred_x]}]
layout: [tv ingest a, tv standby c]
---
name: a busy CPU counts for more than a zone, and a zone never refuses
streamers: [{name: a, zone: r1}, {name: b, zone: r1}, {name: c, zone: r2, status: {cpu_percent: 95}}]
streams: [{name: tv, standby: true}]
layout: [tv ingest a, tv standby b]
---
name: streamers with no zone do not share one
streamers: [{name: a}, {name: b}, {name: c, zone: r1, status: {cpu_percent: 50}}]
streams: [{name: tv, standby: true}]
layout: [tv ingest a, tv standby b]
---
name: a recorder keeps apart from its backup, and not from an ingest that does not write
streamers:
  - {name: a, zone: r1}
  - {name: d1, kind: dvr, zone: r1, status: {archive_disks: 1}}
  - {name: d2, kind: dvr, zone: r1, status: {archive_disks: 1}}
  - {name: d3, kind: dvr, zone: r2, status: {archive_disks: 1, dvr_percent: 50}}
streams: [{name: cam, dvr: {backups: 1}}]
layout: [cam ingest a, cam dvr_record d1, cam dvr_backup d3]
---
name: a backup may share the zone of the standby, which does not write
streamers:
  - {name: a, zone: r1, status: {archive_disks: 1}}
  - {name: b, zone: r2, status: {archive_disks: 1}}
  - {name: c, zone: r2, status: {archive_disks: 1}}
  - {name: d, zone: r3, status: {archive_disks: 1, dvr_percent: 50}}
streams: [{name: tv, standby: true, dvr: {backups: 1}}]
layout: [tv ingest a, tv standby b, tv dvr_backup c]
---
name: a copy that fails over or is drained does not count against its own zone
streamers:
  - {name: a, zone: r1, status: {archive_disks: 1}}
  - {name: b1, zone: r2, status: {archive_disks: 1, connection: offline}}
  - {name: b2, zone: r2, draining: true, status: {archive_disks: 1}}
  - {name: b3, zone: r2, status: {archive_disks: 1}}
  - {name: c, zone: r3, status: {archive_disks: 1, dvr_percent: 50}}
streams: [{name: one, dvr: {backups: 1}}, {name: two, dvr: {backups: 1}}]
before: [one ingest a, one dvr_backup b1, two ingest a, two dvr_backup b2]
layout: [one ingest a, one dvr_backup b3, two ingest a, two dvr_backup b3]
---
name: copies that share a zone stay where they are
streamers: [{name: a, zone: r1}, {name: b, zone: r1}, {name: c, zone: r2}]
streams: [{name: tv, standby: true}]
before: [tv ingest a, tv standby b]
layout: [tv ingest a, tv standby b]
---
name: with fewer backups called for, those that are left are in different zones
streamers:
  - {name: a, zone: r1, status: {archive_disks: 1}}
  - {name: b1, zone: r2, status: {archive_disks: 1}}
  - {name: b2, zone: r2, status: {archive_disks: 1}}
  - {name: c1, zone: r3, status: {archive_disks: 1}}
  - {name: c2, zone: r3, status: {archive_disks: 1}}
streams: [{name: cam, dvr: {backups: 2}}]
before: [cam ingest a, cam dvr_backup b1, cam dvr_backup b2, cam dvr_backup c1, cam dvr_backup c2]
layout: [cam ingest a, cam dvr_backup b1, cam dvr_backup c1]
