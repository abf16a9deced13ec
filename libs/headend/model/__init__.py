"""The words of the product as plain values: streams, streamers, assignments and demands. No I/O."""
