"""The only source of settings: streams, streamers and their liveness, in SQL, published through an outbox."""
