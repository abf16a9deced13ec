name: a standby goes to a second streamer, and is unmet where there is none
streamers: [{name: a}, {name: b, labels: [x]}]
streams: [{name: tv, standby: true}, {name: tied, standby: true, labels: [required_x]}]
layout: [tied ingest b, tv ingest a, tv standby b]
unmet: [tied standby]
---
name: a standby needs the GPU and the disks of an ingest, and an agent that knows the role
streamers:
  - {name: a, status: {gpus: 1, archive_disks: 1}}
  - {name: no-disks, status: {gpus: 1}}
  - {name: no-gpu, status: {archive_disks: 1}}
  - {name: old, status: {gpus: 1, archive_disks: 1, knows_standby: false}}
streams: [{name: tv, standby: true, transcode: {device: gpu}, dvr: {}}]
layout: [tv ingest a]
unmet: [tv standby]
---
name: a standby leaves an agent that no longer knows the role
streamers: [{name: a}, {name: b, status: {knows_standby: false}}, {name: c}]
streams: [{name: tv, standby: true}]
before: [tv ingest a, tv standby b]
layout: [tv ingest a, tv standby c]
changes: [remove tv standby b no_fit, add tv standby c no_fit]
---
name: a standby costs the CPU of an ingest
streamers: [{name: a}, {name: b, labels: [x], status: {cpu_percent: 85}}, {name: c}]
streams: [{name: tv, standby: true, transcode: {}, labels: [preferred_x]}]
layout: [tv ingest a, tv standby c]
---
name: a standby costs the bitrate once, and takes the last slot before a backup does
streamers:
  - {name: a, status: {archive_disks: 1}}
  - {name: b, limits: {streams: 1, network_kbps: 4000}, status: {archive_disks: 1}}
streams: [{name: tv, standby: true, dvr: {backups: 1}}]
layout: [tv ingest a, tv standby b]
unmet: [tv dvr_backup]
---
name: a standby is promoted on a full, busy and cordoned streamer, ahead of one that is idle and preferred
streamers:
  - {name: a, status: {connection: offline}}
  - {name: b, cordoned: true, limits: {streams: 1}, status: {cpu_percent: 80}}
  - {name: c, labels: [x]}
streams: [{name: tv, standby: true, labels: [preferred_x]}]
before: [tv ingest a, tv standby b]
layout: [tv ingest b, tv standby c]
changes:
  - remove tv ingest a streamer_offline
  - remove tv standby b promotion
  - add tv ingest b promotion
  - add tv standby c promotion
---
name: a standby is promoted before another ingest can take the network that it needs
streamers:
  - {name: a, status: {connection: offline, archive_disks: 1}}
  - {name: b, labels: [x], limits: {network_kbps: 9000}, status: {archive_disks: 1, network_kbps: 4000}}
  - {name: c, status: {archive_disks: 1}}
  - {name: d, status: {archive_disks: 1}}
streams: [{name: tv, standby: true, dvr: {backups: 1}}, {name: urgent, priority: 9, labels: [preferred_x]}]
before: [tv ingest a, tv standby b, tv dvr_backup c]
layout: [tv ingest b, tv dvr_backup c, tv standby d, urgent ingest d]
---
name: a standby stays one where the ingest would pass its network limit and has another place
streamers:
  - {name: a, status: {connection: offline, archive_disks: 1}}
  - {name: b, limits: {network_kbps: 5000}, status: {archive_disks: 1, network_kbps: 4000}}
  - {name: c, status: {archive_disks: 1}}
  - {name: d, status: {archive_disks: 1}}
streams: [{name: tv, standby: true, dvr: {backups: 1}}]
before: [tv ingest a, tv standby b, tv dvr_backup c]
layout: [tv ingest d, tv standby b, tv dvr_backup c]
---
name: with no other place, a standby is promoted past its network limit, and the backup stays
streamers:
  - {name: a, status: {connection: offline, archive_disks: 1}}
  - {name: b, limits: {network_kbps: 5000}, status: {archive_disks: 1, network_kbps: 4000}}
  - {name: c, status: {archive_disks: 1}}
streams: [{name: tv, standby: true, dvr: {backups: 1}}]
before: [tv ingest a, tv standby b, tv dvr_backup c]
layout: [tv ingest b, tv dvr_backup c]
unmet: [tv standby]
---
name: an ingest with no place and no standby takes a place that has room only for a standby
streamers:
  - {name: a, status: {connection: offline, archive_disks: 1}}
  - {name: b, limits: {network_kbps: 5000}, status: {archive_disks: 1}}
streams: [{name: tv, standby: true, dvr: {backups: 1}}]
before: [tv ingest a]
layout: [tv ingest b]
unmet: [tv standby, tv dvr_backup]
---
name: a lost signal promotes nothing, whether it is the ingest's or the standby's
streamers: [{name: a, status: {connection: offline}}, {name: b, status: {connection: signal_lost}}, {name: c}]
streams: [{name: one, standby: true}, {name: two, standby: true}]
before: [one ingest b, one standby c, two ingest a, two standby b]
layout: [one ingest b, one standby c, two ingest c, two standby b]
---
name: a drain promotes the standby
streamers: [{name: a, draining: true}, {name: b, status: {cpu_percent: 50}}, {name: c}]
streams: [{name: tv, standby: true}]
before: [tv ingest a, tv standby b]
layout: [tv ingest b, tv standby c]
---
name: a drain promotes no standby that is being drained too
streamers: [{name: a, draining: true}, {name: b, draining: true}]
streams: [{name: tv, standby: true}]
before: [tv ingest a, tv standby b]
layout: [tv ingest a, tv standby b]
---
name: the stream limit gives up a backup, then a standby, and an ingest that must go is taken over by its standby
streamers:
  - {name: a, limits: {streams: 0}}
  - {name: b, limits: {streams: 1}}
  - {name: c, limits: {streams: 1}, status: {archive_disks: 1}}
  - {name: d, limits: {streams: 2}, status: {archive_disks: 1}}
streams: [{name: tv, standby: true}, {name: cam, dvr: {backups: 1}}, {name: news, standby: true}]
before: [tv ingest a, tv standby b, cam dvr_backup c, news standby c, cam ingest d, news ingest d]
layout: [tv ingest b, news standby c, cam ingest d, news ingest d]
unmet: [tv standby, cam dvr_backup]
---
name: relief promotes the standby, and puts the new one elsewhere
streamers: [{name: a, status: {cpu_percent: 95}}, {name: b, status: {cpu_percent: 85}}, {name: c}]
streams: [{name: tv, standby: true, transcode: {}}]
before: [tv ingest a, tv standby b]
layout: [tv ingest b, tv standby c]
---
name: relief does not swap the ingest and the standby, which would free no CPU
streamers: [{name: a, status: {cpu_percent: 95}}, {name: b, status: {cpu_percent: 20}}]
streams: [{name: tv, standby: true, transcode: {}}]
before: [tv ingest a, tv standby b]
layout: [tv ingest a, tv standby b]
