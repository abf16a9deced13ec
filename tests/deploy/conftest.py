import pytest

pytest.register_assert_rewrite("tests.deploy.rig", "tests.deploy.commands")
