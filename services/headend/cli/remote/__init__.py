"""The gRPC calls that client commands make. They return plain dictionaries, which are also the `--json` output.

Every call goes through a `client.ServiceClient`, which retries while the service is not ready and turns a failure into
advice for the operator. A write must therefore be safe to repeat. Importing any module here loads gRPC.
"""
