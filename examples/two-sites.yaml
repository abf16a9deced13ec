# A port authority with cameras at two sites, the harbour and a depot, and a public TV channel.
#
#   headend plan examples/two-sites.yaml     reads `status` and `assignments`, and needs no server
#   headend apply examples/two-sites.yaml    ignores both: in a running cluster the machines report for themselves

streamers:
  # The harbour has DVR streamers, so its ingests need no disks.
  - name: harbour-1
    namespace: harbour
    labels: [quay]
    private_url: rtsp://harbour-1.internal.example.com:8554
    limits: {streams: 200, network_kbps: 900000}
    status: {cpu_percent: 12, network_kbps: 31000}
  - name: harbour-2
    namespace: harbour
    labels: [quay, studio]
    private_url: rtsp://harbour-2.internal.example.com:8554
    limits: {streams: 200, network_kbps: 900000}
    status: {gpus: 1, cpu_percent: 9, network_kbps: 24000}
  - name: harbour-dvr-1
    kind: dvr
    namespace: harbour
    labels: [quay]
    private_url: rtsp://harbour-dvr-1.internal.example.com:8554
    limits: {dvr_percent: 85}
    status:
      archive_disks: 8
      dvr_percent: 41
      archives: [harbour/gate, harbour/old-ferry]  # the ferry camera is gone, so its archive is an orphan
  - name: harbour-dvr-2
    kind: dvr
    namespace: harbour
    labels: [quay]
    private_url: rtsp://harbour-dvr-2.internal.example.com:8554
    limits: {dvr_percent: 85}
    status: {archive_disks: 8, dvr_percent: 37, archives: [harbour/gate]}
  # An edge takes every stream whose labels fit. This one requires `public`, so the cameras stay off the internet.
  - name: harbour-edge
    kind: edge
    namespace: harbour
    labels: [required_public]
    public_url: https://live.example.com

  # The depot has no DVR streamer, so each ingest writes its own archive.
  - name: depot-1
    namespace: depot
    private_url: rtsp://depot-1.internal.example.com:8554
    limits: {streams: 50}
    status: {archive_disks: 2, dvr_percent: 55, archives: [depot/yard]}
  - name: depot-2
    namespace: depot
    private_url: rtsp://depot-2.internal.example.com:8554
    limits: {streams: 50}
    status:
      archive_disks: 2
      dvr_percent: 48
      archives: [depot/yard]  # left from before a failover, and still served

streams:
  - name: harbour/gate
    title: Main gate
    namespace: harbour
    labels: [required_quay]
    sources:
      - "rtsp://viewer:change-me@gate.cams.example.com/main"
      - "rtsp://viewer:change-me@gate.cams.example.com/sub"
    priority: 10
    dvr: {retention: 30d, backups: 1}
  - &crane
    name: harbour/crane-1
    title: Crane 1
    namespace: harbour
    labels: [required_quay]
    sources: [rtsp://crane-1.cams.example.com/main]
    bitrate_kbps: 6000
    dvr: {retention: 14d}
  - <<: *crane
    name: harbour/crane-2
    title: Crane 2
    sources: [rtsp://crane-2.cams.example.com/main]
  - name: harbour/tv
    title: Hafen-TV – Schiffe, Wetter und Gezeiten
    namespace: harbour
    labels: [public, preferred_studio]
    sources: ["publish://"]
    transcode: {device: gpu, height: 720, video_kbps: 3000}
    bitrate_kbps: 3000

  - name: depot/yard
    title: Container yard
    namespace: depot
    sources: [rtsp://yard.cams.example.com/main]
    dvr: {retention: 7d}
  - name: depot/dock
    title: Loading dock
    namespace: depot
    sources: ["srt://dock.cams.example.com:9000"]
    bitrate_kbps: 2500
    dvr: {retention: 36h, backups: 1}
  - name: depot/weighbridge
    title: Weighbridge (closed for repair)
    namespace: depot
    sources: [rtsp://weighbridge.cams.example.com/main]
    disabled: true

assignments:
  - {stream: harbour/gate, streamer: harbour-1, role: ingest}
  - {stream: harbour/gate, streamer: harbour-dvr-1, role: dvr_record}
  - {stream: harbour/gate, streamer: harbour-dvr-2, role: dvr_backup}
  - {stream: depot/yard, streamer: depot-1, role: ingest}
