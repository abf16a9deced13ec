"""Blob stores behind one small interface: a local folder, S3 and Azure Blob."""
