# One machine and one camera. Try: headend plan examples/minimal.yaml
streamers:
  - name: a
streams:
  - name: cam
    sources: [rtsp://cam.example.com/main]
