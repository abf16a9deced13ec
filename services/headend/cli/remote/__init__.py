"""The calls that client commands make, with their answers as plain rows. Importing any module here loads gRPC."""
