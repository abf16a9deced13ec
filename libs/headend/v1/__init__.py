"""The gRPC API and the event formats, generated from `protos/` by `make protos`."""
