# Two TV channels that must outlive the loss of a rack, beside cameras that may give way to them.
#
#   headend plan examples/channels.yaml       shows each ingest and its standby in different racks
#   headend capacity examples/channels.yaml   says whether the fleet survives the loss of either rack

streamers:
  - &machine
    name: a1
    zone: rack-a
    limits: {streams: 4}
    status: {archive_disks: 2, archive_gb: 4000}
  - {<<: *machine, name: a2}
  - {<<: *machine, name: b1, zone: rack-b}
  - {<<: *machine, name: b2, zone: rack-b}

streams:
  - &channel
    name: news
    sources: ["udp://239.1.1.1:5000"]
    priority: 10
    standby: true
    preemption: stop  # if no streamer has room, other roles move, or else the cameras' roles end
  - {<<: *channel, name: sport, sources: ["udp://239.1.1.2:5000"]}

  - name: studio-door
    sources: [rtsp://door.cams.example.com/main]
    dvr: {retention: 30d, backups: 1}
  - name: car-park
    sources: [rtsp://park.cams.example.com/main]
    dvr: {retention: 7d}
