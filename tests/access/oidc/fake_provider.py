"""A provider whose answers and tokens a test can spoil in ways that a real one will not."""

import contextlib
import time

import jwt
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives.asymmetric import ec

from headend.access.oidc.provider import Provider
from headend.access.oidc.settings import OidcSettings

ROLES = {
    "admins": "admin",
    "noc": "operator",
    "guests": "read-only",
    "shop-12": {"role": "viewer", "streams": ["shops/12/*"]},
    "shop-13": {"role": "viewer", "streams": ["shops/13/*"]},
}


class FakeProvider:
    def __init__(self):
        self.issuer, self.status, self.fetches = "", 200, 0
        self.keys, self.other_keys, self.discovery = {}, [], {}
        self.token_answer, self.posts = {}, []
        self.rotate("first")

    def rotate(self, key_id, key=None, algorithm="ES256"):
        self.keys[key_id] = (key or ec.generate_private_key(ec.SECP256R1()), algorithm)

    def claims(self, **changes):
        claims = {"iss": self.issuer, "aud": "headend", "sub": "7", "exp": int(time.time()) + 300}
        claims |= {"email": "someone@example.com", "groups": ["admins"]} | changes
        return {name: value for name, value in claims.items() if value is not None}

    def token(self, **changes):
        key_id, (key, algorithm) = list(self.keys.items())[-1]
        return jwt.encode(self.claims(**changes), key, algorithm, {"kid": key_id})

    def follower(self, clock=time.monotonic, **settings):
        return Provider(
            OidcSettings(**{"issuer": self.issuer, "client_id": "headend", "roles": ROLES} | settings), clock
        )

    async def answer(self, request):
        if request.method == "POST":
            self.posts.append((request.path, request.headers.get("Authorization"), dict(await request.post())))
            body = self.token_answer
        elif request.path == "/keys":
            self.fetches += 1
            body = {"keys": [*self.other_keys, *(_public(name, *key) for name, key in self.keys.items())]}
        else:
            body = {f"{name}_endpoint": f"{self.issuer}/{name}" for name in ("authorization", "token", "revocation")}
            body |= {"issuer": self.issuer, "jwks_uri": f"{self.issuer}/keys"} | self.discovery
        return web.json_response(body, status=self.status)


def _public(key_id, key, algorithm):
    return jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True) | {"kid": key_id}


@contextlib.asynccontextmanager
async def fake_provider(tls=None):
    fake, app = FakeProvider(), web.Application()
    app.router.add_route("*", "/{path:.*}", fake.answer)
    server = TestServer(app)
    await server.start_server(ssl=tls)
    fake.issuer = str(server.make_url("")).rstrip("/")
    try:
        yield fake
    finally:
        await server.close()
