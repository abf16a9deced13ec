"""What a read-only token learns of earlier settings, and what it may not do."""

from types import SimpleNamespace

from headend.cli.edits import outcome
from headend.v1.edits_pb2 import ListEditsRequest
from headend.v1.inventory_pb2 import CreateTokenRequest
from tests.cli.rig import Operator
from tests.support.processes import running_up

ADMIN = "admin-token-for-these-tests-only"


async def test_a_reader_sees_that_a_password_changed_and_only_an_admin_takes_the_change_back(tmp_path, monkeypatch):
    (tmp_path / "admin").write_text(ADMIN)
    async with running_up(tmp_path, "--admin-token-file", tmp_path / "admin") as server:
        admin, wanted = Operator(server, tmp_path, ADMIN), CreateTokenRequest(token={"role": "TOKEN_ROLE_READ_ONLY"})
        token = (await server.inventory.CreateToken(wanted, metadata=[("authorization", f"Bearer {ADMIN}")])).secret
        for password in ("hunter1", "hunter2"):
            stream = {"name": "cam", "sources": [f"rtsp://viewer:{password}@camera/main"], "publish_key": password}
            revision = str((await admin.json("apply", "-", file={"streams": [stream]}))["revision"])

        sent = await server.inventory.ListEdits(ListEditsRequest(), metadata=[("authorization", f"Bearer {token}")])
        assert (len(sent.edits), "hunter" in str(sent)) == (2, False)
        reader = Operator(server, tmp_path, token)
        for caller in (reader, admin):
            line = (await caller.lines("history", "--revision", revision))[-1]
            assert line.endswith(
                "edit stream cam by token bootstrap (admin): sources: a secret changed; publish_key: a secret changed"
            )
        await reader.run("undo", revision, "--yes", code=1)
        await admin.run("undo", revision)
        assert (await admin.json("stream", "get", "cam", "--show-secrets"))["publish_key"] == "hunter1"

        monkeypatch.setattr(outcome, "sys", SimpleNamespace(stdout=SimpleNamespace(isatty=lambda: True)))
        said = [(await admin.run("apply", "-", file={"streams": [stream]})).stdout for _ in range(2)]
        assert f"stored as revision {int(revision) + 2};" in said[0]
        assert "revision" not in said[1], "an apply that changes nothing has no revision to undo"
