name: without pre-emption nothing gives way
streamers: [{name: a, labels: [studio], limits: {streams: 1}}, {name: b}]
streams: [{name: cam}, {name: tv, labels: [required_studio], priority: 5}]
before: [cam ingest a]
layout: [cam ingest a]
unmet: [tv ingest]
---
name: a chain of moves makes room
streamers:
  - {name: a, labels: [studio, x], limits: {streams: 1}}
  - {name: b, labels: [x, y], limits: {streams: 1}}
  - {name: c, labels: [y]}
streams:
  - {name: one, labels: [required_x]}
  - {name: two, labels: [required_y]}
  - {name: tv, labels: [required_studio], preemption: move}
before: [one ingest a, two ingest b]
layout: [tv ingest a, one ingest b, two ingest c]
changes:
  - remove one ingest a preempted
  - add one ingest b preempted
  - add tv ingest a demand
  - remove two ingest b preempted
  - add two ingest c preempted
---
name: a higher priority, a pushed ingest and a frozen role never move
streamers:
  - {name: a, labels: [studio], limits: {streams: 2}}
  - {name: lost, labels: [studio], limits: {streams: 1}, status: {connection: signal_lost}}
  - {name: b}
streams:
  - {name: high, priority: 9}
  - {name: pushed, sources: ["publish://"]}
  - {name: frozen}
  - {name: tv, labels: [required_studio], priority: 5, preemption: stop}
before: [high ingest a, pushed ingest a, frozen ingest lost]
layout: [high ingest a, pushed ingest a, frozen ingest lost]
unmet: [tv ingest]
---
name: a chain gets the last place before a failover of lower priority
streamers:
  - {name: a, labels: [studio], limits: {streams: 1}}
  - {name: b, limits: {streams: 1}}
  - {name: dead, labels: [studio], status: {connection: offline}}
streams: [{name: cam}, {name: lesser}, {name: tv, labels: [required_studio], priority: 5, preemption: move}]
before: [cam ingest a, lesser ingest dead, tv ingest dead]
layout: [tv ingest a, cam ingest b, lesser ingest dead]
unmet: [lesser ingest]
---
name: two small streams leave for a large one, and the third stays
streamers:
  - {name: a, labels: [studio], limits: {network_kbps: 10000}, status: {running: {}}}
  - {name: b, limits: {network_kbps: 4000}}
  - {name: c, limits: {network_kbps: 4000}}
streams:
  - {name: s1, bitrate_kbps: 4000}
  - {name: s2, bitrate_kbps: 4000}
  - {name: s3, bitrate_kbps: 2000}
  - {name: tv, labels: [required_studio], bitrate_kbps: 8000, preemption: move}
before: [s1 ingest a, s2 ingest a, s3 ingest a]
layout: [tv ingest a, s3 ingest a, s1 ingest b, s2 ingest c]
---
name: two streams change places where neither alone has room to move
streamers:
  - {name: a, labels: [studio], limits: {network_kbps: 8000}, status: {running: {}}}
  - {name: b, limits: {network_kbps: 6000}, status: {running: {}}}
streams:
  - {name: large, bitrate_kbps: 6000}
  - {name: small, bitrate_kbps: 3000}
  - {name: tv, labels: [required_studio], bitrate_kbps: 5000, preemption: move}
before: [large ingest a, small ingest b]
layout: [tv ingest a, small ingest a, large ingest b]
---
name: a move costs its stream no backup
streamers:
  - {name: a, labels: [studio], limits: {streams: 1}, status: {archive_disks: 1}}
  - {name: b, status: {archive_disks: 1}}
streams: [{name: cam, dvr: {backups: 1}}, {name: tv, labels: [required_studio], priority: 5, preemption: move}]
before: [cam ingest a, cam dvr_backup b]
layout: [cam ingest a, cam dvr_backup b]
unmet: [tv ingest]
---
name: an ingest that must stop goes to its backup, and so costs less than one that has none
streamers:
  - {name: a, labels: [studio], limits: {streams: 2}, status: {archive_disks: 1}}
  - {name: b, limits: {streams: 1}, status: {archive_disks: 1}}
streams:
  - {name: cam, priority: 1, dvr: {backups: 1}}
  - {name: alone, labels: [required_studio]}
  - {name: tv, labels: [required_studio], priority: 5, preemption: stop}
before: [cam ingest a, alone ingest a, cam dvr_backup b]
layout: [tv ingest a, alone ingest a, cam ingest b]
unmet: [cam dvr_backup]
---
name: an ingest that gives way goes to its standby, and the stream gets a new one
streamers: [{name: a, labels: [studio], limits: {streams: 1}}, {name: b, limits: {streams: 1}}, {name: c}]
streams: [{name: cam, standby: true}, {name: tv, labels: [required_studio], preemption: move}]
before: [cam ingest a, cam standby b]
layout: [tv ingest a, cam ingest b, cam standby c]
---
name: backups stop first, then standbys, then ingests from the lowest priority
streamers:
  - {name: a, labels: [studio], limits: {streams: 4}, status: {archive_disks: 1}}
  - {name: b, limits: {streams: 2}, status: {archive_disks: 1}}
streams:
  - {name: copied, priority: 3, dvr: {backups: 1}}
  - {name: doubled, priority: 2, standby: true}
  - {name: low, labels: [required_studio]}
  - {name: middle, labels: [required_studio], priority: 1}
  - {name: tv1, labels: [required_studio], priority: 5, preemption: stop}
  - {name: tv2, labels: [required_studio], priority: 5, preemption: stop}
  - {name: tv3, labels: [required_studio], priority: 5, preemption: stop}
before: [copied ingest b, doubled ingest b, copied dvr_backup a, doubled standby a, low ingest a, middle ingest a]
layout: [copied ingest b, doubled ingest b, middle ingest a, tv1 ingest a, tv2 ingest a, tv3 ingest a]
unmet: [copied dvr_backup, doubled standby, low ingest]
---
name: a move that ends in stopping a backup is better than stopping an ingest
streamers:
  - {name: a, labels: [studio], limits: {streams: 1}}
  - {name: b, limits: {streams: 1}, status: {archive_disks: 1}}
  - {name: c, cordoned: true, status: {archive_disks: 1}}
streams:
  - {name: cam}
  - {name: copied, priority: 1, dvr: {backups: 1}}
  - {name: tv, labels: [required_studio], priority: 5, preemption: stop}
before: [cam ingest a, copied dvr_backup b, copied ingest c]
layout: [tv ingest a, cam ingest b, copied ingest c]
unmet: [copied dvr_backup]
---
name: a stream of equal priority is never stopped
streamers: [{name: a, limits: {streams: 1}}]
streams: [{name: cam, priority: 5}, {name: tv, priority: 5, preemption: stop}]
before: [cam ingest a]
layout: [cam ingest a]
unmet: [tv ingest]
---
name: one large stream stops rather than two small ones, and nothing stops for an ingest that cannot fit
streamers: [{name: a, limits: {network_kbps: 12000}, status: {running: {}}}]
streams:
  - {name: large, bitrate_kbps: 6000}
  - {name: s1, bitrate_kbps: 3000}
  - {name: s2, bitrate_kbps: 3000}
  - {name: tv, bitrate_kbps: 5000, priority: 5, preemption: stop}
  - {name: huge, bitrate_kbps: 13000, priority: 9, preemption: stop}
before: [large ingest a, s1 ingest a, s2 ingest a]
layout: [tv ingest a, s1 ingest a, s2 ingest a]
unmet: [huge ingest, large ingest]
changes: [remove large ingest a preempted, add tv ingest a demand]
---
name: a move spares a stop where both are needed
streamers:
  - {name: a, labels: [studio], limits: {network_kbps: 8000}, status: {running: {}}}
  - {name: b, limits: {network_kbps: 4000}}
streams:
  - {name: free, bitrate_kbps: 4000}
  - {name: tied, labels: [required_studio], bitrate_kbps: 4000}
  - {name: tv, labels: [required_studio], bitrate_kbps: 8000, priority: 5, preemption: stop}
before: [free ingest a, tied ingest a]
layout: [tv ingest a, free ingest b]
unmet: [tied ingest]
