"""A real OpenID Connect provider on loopback: Keycloak, as its makers publish it for Maven."""

import asyncio
import contextlib
import os
import subprocess
import tarfile

import aiohttp

from tests.support.ports import free_port
from tests.support.programs import require, spawn
from tests.support.waiting import eventually

VERSION = "26.7.3"
PASSWORD = "a-password-for-tests"

_ENVIRONMENT = {
    "KC_BOOTSTRAP_ADMIN_USERNAME": "root",
    "KC_BOOTSTRAP_ADMIN_PASSWORD": PASSWORD,
    "JAVA_OPTS_KC_HEAP": "-Xmx768m",
    "JAVA_OPTS_APPEND": "-XX:TieredStopAtLevel=1",
}


class Keycloak:
    def __init__(self, folder):
        self._folder, self._port, self._process = folder, free_port(), None
        self.url = f"http://localhost:{self._port}"  # to a browser, another site than 127.0.0.1

    def unpack(self):
        require("java")
        artifact = f"-Dartifact=org.keycloak:keycloak-quarkus-dist:{VERSION}:tar.gz"
        command = [require("mvn"), "--batch-mode", "--quiet", "dependency:copy", artifact, "-DoutputDirectory=."]
        subprocess.run(command, cwd=self._folder, check=True)
        [archive] = self._folder.glob("*.tar.gz")
        with tarfile.open(archive) as content:
            content.extractall(self._folder, filter="data")
        archive.unlink()

    async def start(self):
        program, log = self._folder / f"keycloak-{VERSION}/bin/kc.sh", self._folder / "keycloak.log"
        command = [program, "start-dev", "--http-host=127.0.0.1", f"--http-port={self._port}"]
        with log.open("wb") as output:
            self._process = spawn(command, stdout=output, stderr=subprocess.STDOUT, env=os.environ | _ENVIRONMENT)

        async def answers():
            assert self._process.poll() is None, log.read_text()[-4000:]
            with contextlib.suppress(aiohttp.ClientError):
                return await self.tokens("master", "admin-cli", "root")

        await eventually(answers, 300, interval=0.5)

    async def stop(self):
        if self._process:
            self._process.terminate()
            await asyncio.to_thread(self._process.wait, 60)

    def issuer(self, realm):
        return f"{self.url}/realms/{realm}"

    async def grant(self, realm, **form):
        url = f"{self.issuer(realm)}/protocol/openid-connect/token"
        async with aiohttp.request("POST", url, data=form, raise_for_status=True) as answer:
            return await answer.json()

    async def tokens(self, realm, client, user):
        form = {"client_id": client, "username": user, "password": PASSWORD, "scope": "openid"}
        return await self.grant(realm, grant_type="password", **form)

    async def admin(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {(await self.tokens('master', 'admin-cli', 'root'))['access_token']}"}
        async with aiohttp.request(method, f"{self.url}/admin/realms{path}", json=body, headers=headers) as answer:
            assert answer.ok, await answer.text()
            return await answer.json() if method == "GET" else None

    async def add_realm(self, realm, clients, users):
        """`users` gives each name its groups, which every client lists in the claim `groups`."""
        claim = {"claim.name": "groups", "full.path": "false", "id.token.claim": "true", "access.token.claim": "true"}
        mapper = {"name": "groups", "protocol": "openid-connect", "protocolMapper": "oidc-group-membership-mapper"}
        common = {"directAccessGrantsEnabled": True, "protocolMappers": [mapper | {"config": claim}]}
        people = [
            {"username": name, "firstName": name, "lastName": "test", "email": f"{name}@example.com", "groups": groups}
            | {"enabled": True, "emailVerified": True, "credentials": [{"type": "password", "value": PASSWORD}]}
            for name, groups in users.items()
        ]
        groups = [{"name": name} for name in {name for names in users.values() for name in names}]
        content = {"clients": [common | client for client in clients], "users": people, "groups": groups}
        await self.admin("POST", "", {"realm": realm, "enabled": True, "revokeRefreshToken": True} | content)


@contextlib.asynccontextmanager
async def running_keycloak(folder):
    keycloak = Keycloak(folder)
    await asyncio.to_thread(keycloak.unpack)
    try:
        await keycloak.start()
        yield keycloak
    finally:
        await keycloak.stop()
