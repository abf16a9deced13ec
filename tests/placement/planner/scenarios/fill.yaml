# 4,000 kbit/s for 10 days is 432 GB, which is 90% of 480 GB.
name: a small empty disk takes what it can keep, and a fuller large one takes the rest
streamers:
  - {name: large, status: {archive_disks: 1, archive_gb: 50000, dvr_percent: 85}}
  - {name: small, labels: [x], status: {archive_disks: 1, archive_gb: 480}}
streams:
  - {name: one, labels: [preferred_x], dvr: {retention: 10d}}
  - {name: two, labels: [preferred_x], dvr: {retention: 10d}}
layout: [one ingest small, two ingest large]
---
name: predicted fill counts for more than a zone
streamers:
  - {name: a, zone: r1, status: {archive_disks: 1}}
  - {name: b, zone: r1, status: {archive_disks: 1}}
  - {name: c, zone: r2, status: {archive_disks: 1, archive_gb: 479}}
streams: [{name: cam, dvr: {retention: 10d, backups: 1}}]
layout: [cam ingest a, cam dvr_backup b]
---
name: a busy CPU counts for more than predicted fill, which never refuses
streamers:
  - {name: a, status: {archive_disks: 1, archive_gb: 50000, cpu_percent: 95}}
  - {name: b, status: {archive_disks: 1, archive_gb: 1}}
streams: [{name: cam, dvr: {retention: 10d}}]
layout: [cam ingest b]
---
name: archive use is the greater of the measured and the predicted
streamers:
  - {name: a, status: {archive_disks: 1, archive_gb: 1000}}
  - {name: b, status: {archive_disks: 1, archive_gb: 1000, dvr_percent: 50}}
  - {name: c, status: {archive_disks: 1, archive_gb: 1000, dvr_percent: 30}}
streams: [{name: old, dvr: {retention: 10d}}, {name: new, dvr: {retention: 1d}}]
before: [old ingest a]
layout: [old ingest a, new ingest c]
---
name: a disk that cannot keep its retentions loses nothing, and still takes a stream that does not write
streamers:
  - {name: a, status: {archive_disks: 1, archive_gb: 1}}
  - {name: b, status: {archive_disks: 1, archive_gb: 50000, cpu_percent: 50}}
streams: [{name: cam, dvr: {retention: 10d}}, {name: live}]
before: [cam ingest a]
layout: [cam ingest a, live ingest a]
