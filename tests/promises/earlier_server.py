"""Runs servers of release 1 beside this one, as in an upgrade: `python -m tests.promises.earlier_server HEADEND`.

HEADEND is that release's `headend` program. It knows no expiry and no new role, so it must refuse such tokens.
"""

import argparse
import asyncio
import subprocess
import tempfile
from pathlib import Path

from headend.rpc.channel import Target, open_channel
from headend.v1.inventory_pb2 import CreateTokenRequest, GetCallerRequest, ListTokensRequest, RevokeTokenRequest
from headend.v1.renderer_pb2 import GetConfigRequest
from tests.access.rig import ADMIN, Stubs, ends_as, outcome
from tests.support.processes import Server, run_headend
from tests.support.programs import spawn

LIMITED = [
    {"role": "TOKEN_ROLE_ADMIN", "expire_time": {"seconds": 4 * 10**9}},
    {"role": "TOKEN_ROLE_OPERATOR"},
    {"role": "TOKEN_ROLE_ORCHESTRATOR"},
    {"role": "TOKEN_ROLE_VIEWER", "streams": ["a/*"]},
]


class EarlierServer(Server):
    def __init__(self, program, *arguments):
        super().__init__(*arguments)
        self.program = program

    def start(self):
        with self.log.open("ab") as output:
            self.popen = spawn([self.program, *self.arguments], stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        return self


def using(server, token):
    return Stubs(open_channel(Target(server.address, token)))


async def check(program, folder):
    (folder / "token").write_text(ADMIN)
    locked = ("--admin-token-file", folder / "token")
    async with EarlierServer(program, folder, "serve", "inventory", *locked) as inventory:
        await inventory.ready()
        flags = ("--server", inventory.address, "--token", ADMIN)
        done = await run_headend("token", "create", "admin", "--expires", "1h", *flags)
        assert (done.returncode, done.stdout, "too old" in done.stderr) == (1, "", True), done
        assert not (await using(inventory, ADMIN).ListTokens(ListTokensRequest())).tokens
        print("the command takes no lasting token from the earlier inventory for one that expires")

        async with (
            EarlierServer(program, folder, "serve", "renderer", *locked) as renderer,
            Server(folder, "serve", "placement", *locked),
            Server(folder, "serve", "inventory", *locked) as ours,
        ):
            admin = using(await ours.ready(), ADMIN)
            limited = [await admin.CreateToken(CreateTokenRequest(token=token)) for token in LIMITED]
            plain = await admin.CreateToken(CreateTokenRequest(token={"role": "TOKEN_ROLE_READ_ONLY"}))
            await renderer.ready()
            await ends_as("OK", lambda: using(inventory, plain.secret).GetCaller(GetCallerRequest()))
            await ends_as("NOT_FOUND", lambda: using(renderer, plain.secret).GetConfig(GetConfigRequest(streamer="a")))
            for made in limited:
                assert await outcome(using(ours, made.secret).GetCaller(GetCallerRequest())) == "OK"
                assert await outcome(using(inventory, made.secret).GetCaller(GetCallerRequest())) == "UNAUTHENTICATED"
                asked = using(renderer, made.secret).GetConfig(GetConfigRequest(streamer="a"))
                assert await outcome(asked) == "UNAUTHENTICATED"
            print("the earlier inventory and renderer accept a plain token, and no limited one")

            await using(inventory, ADMIN).RevokeToken(RevokeTokenRequest(id=limited[0].token.id))
            await ends_as("UNAUTHENTICATED", lambda: using(ours, limited[0].secret).GetCaller(GetCallerRequest()))
            assert "Traceback" not in inventory.output() + renderer.output()
            print("the earlier inventory revokes a limited token")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.promises.earlier_server", description=__doc__)
    parser.add_argument("headend", type=Path, help="the earlier release's program")
    program = parser.parse_args().headend.absolute()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(check(program, Path(folder)))
