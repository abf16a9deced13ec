"""The process behind `headend up` and `headend serve`. Importing `process` loads gRPC and SQL."""
