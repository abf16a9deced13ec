# The cluster of `make demo`: a port authority with cameras at two sites, and a public TV channel.

streamers:
  # The harbour has DVR streamers, so its ingests need no disks.
  - {name: harbour-1, namespace: harbour, labels: [quay], private_url: "rtsp://harbour-1.example.com:8554"}
  - {name: harbour-2, namespace: harbour, labels: [quay], private_url: "rtsp://harbour-2.example.com:8554"}
  - {name: harbour-dvr-1, kind: dvr, namespace: harbour, labels: [quay], private_url: "rtsp://dvr-1.example.com:8554"}
  - {name: harbour-dvr-2, kind: dvr, namespace: harbour, labels: [quay], private_url: "rtsp://dvr-2.example.com:8554"}
  # Only streams labelled `public` reach the internet.
  - {name: harbour-edge, kind: edge, namespace: harbour, labels: [required_public], public_url: "https://example.com"}

  # The depot has none, so each ingest writes its own archive.
  - {name: depot-1, namespace: depot, private_url: "rtsp://depot-1.example.com:8554", limits: {streams: 50}}
  - {name: depot-2, namespace: depot, private_url: "rtsp://depot-2.example.com:8554", limits: {streams: 50}}
  - {name: depot-edge, kind: edge, namespace: depot, public_url: "https://depot.example.com"}

streams:
  - name: harbour/gate
    title: Main gate
    namespace: harbour
    labels: [required_quay]
    sources: ["rtsp://viewer:change-me@gate.cams.example.com/main"]
    priority: 10
    standby: true  # a second machine pulls it too, so that its viewers notice no failover
    dvr: {retention: 30d, backups: 1}
  - name: harbour/crane
    title: Container crane
    namespace: harbour
    labels: [required_quay]
    sources: [rtsp://crane.cams.example.com/main]
    bitrate_kbps: 6000
    dvr: {retention: 14d}
  - name: harbour/tv
    title: Harbour TV
    namespace: harbour
    labels: [public]
    sources: ["publish://"]
    transcode: {device: gpu, height: 720, video_kbps: 3000}

  - {name: depot/yard, namespace: depot, sources: [rtsp://yard.cams.example.com/main], dvr: {retention: 7d}}
  - {name: depot/dock, namespace: depot, sources: ["srt://dock.cams.example.com:9000"], dvr: {retention: 36h}}
  - {name: depot/fence, namespace: depot, sources: [rtsp://fence.cams.example.com/main], dvr: {retention: 7d}}
  - {name: depot/scale, namespace: depot, sources: [rtsp://scale.cams.example.com/main], dvr: {retention: 7d}}
