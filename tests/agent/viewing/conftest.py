from tests.archive.conftest import recorded

__all__ = ["recorded"]
