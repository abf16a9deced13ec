# The two streamers of compose.yaml. Containers reach one another by name, and viewers on the host by loopback.
streamers:
  - name: a
    private_url: rtsp://streamer-a:8554
    public_url: rtsp://127.0.0.1:8554
  - name: b
    private_url: rtsp://streamer-b:8564
    public_url: rtsp://127.0.0.1:8564
