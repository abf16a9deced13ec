import asyncio
import ssl
import time
from datetime import UTC, datetime, timedelta

import jwt
import pytest
import trustme
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from headend.access.oidc.provider import KEEP_KEYS_SECONDS
from headend.access.oidc.verifier import Verifier
from headend.rpc.refusal import RefusalError
from headend.tasks.supervision import background
from tests.access.oidc.fake_provider import ROLES, fake_provider


async def verifier_of(fake, **settings):
    provider = fake.follower(**settings)
    await provider.fetch()
    return Verifier(provider)


def verdict(verifier, token):
    try:
        caller = verifier.identify(token)
    except RefusalError as error:
        return f"{error.code.name}: {error}"
    return " ".join([caller.role, *caller.streams])


async def test_each_fault_of_a_token_is_named(fake):
    verifier, now = await verifier_of(fake), int(time.time())
    stranger, first = ec.generate_private_key(ec.SECP256R1()), {"kid": "first"}
    head, _, signature = fake.token(groups=["guests"]).split(".")
    for token, says in (
        (fake.token(iss="https://other.example.com"), "from the issuer 'https://other.example.com', and this server"),
        (fake.token(iss=f"{fake.issuer}/"), "from the issuer"),
        (fake.token(iss=None), "names no issuer"),
        (fake.token(aud="wiki"), "for the audience 'wiki', and this server accepts 'headend'"),
        (fake.token(aud=None), "lacks the claim 'aud'"),
        (fake.token(exp=1_000_000_000), "expired at 2001-09-09T01:46:40Z"),
        (fake.token(exp=now - 1), "expired at"),
        (fake.token(exp=None), "lacks the claim 'exp'"),
        (fake.token(exp=10**30), "is not a time"),
        (fake.token(exp=str(now + 60)), "is not a time"),
        (fake.token(nbf=now + 600), "not valid yet"),
        (fake.token(sub=None), "lacks the claim 'sub'"),
        (fake.token(events={}), "neither an ID token nor an access token"),
        (fake.token(groups=["x" * 50] * 200), "longer than 7,000"),
        (jwt.encode(fake.claims(), None, "none"), "not signed"),
        (fake.token().rpartition(".")[0] + ".", "not signed"),
        (jwt.encode(fake.claims(), "s" * 32, "HS256", first), "signed with 'HS256'"),
        (jwt.encode(fake.claims(), stranger, "ES256", first), "signature is wrong"),
        (jwt.encode(fake.claims(), ed25519.Ed25519PrivateKey.generate(), "EdDSA", first), "signature is wrong"),
        (f"{head}.{fake.token().split('.')[1]}.{signature}", "signature is wrong"),
        ("eyJ.torn.token", "not a well-formed"),
    ):
        assert verdict(verifier, token).startswith("UNAUTHENTICATED: "), says
        assert says in verdict(verifier, token)
    assert verdict(verifier, fake.token(aud=["wiki", "headend"], iat=now + 30, nbf=now + 30)) == "admin"


async def test_claims_give_a_name_the_widest_role_and_a_viewers_streams(fake):
    verifier = await verifier_of(fake, roles=ROLES | {"managers": "viewer"}, streams_claim="cameras", audiences=["api"])
    nobody = "PERMISSION_DENIED: someone@example.com "
    for claims, expected in (
        ({"groups": ["shop-12", "noc", "guests"]}, "operator"),
        ({"groups": "guests", "aud": "api"}, "read-only"),
        ({"groups": ["shop-12", 7, {}, "shop-13"]}, "viewer shops/12/* shops/13/*"),
        ({"groups": ["managers"], "cameras": ["gate", "yard/*"]}, "viewer gate yard/*"),
        ({"groups": ["managers"]}, f"{nobody}is a viewer of no streams: the token has no claim 'cameras'"),
        ({"groups": None}, f"{nobody}has no role in Headend: the token has no claim 'groups', or it is empty"),
        (
            {"groups": ["Admins"]},
            f"{nobody}has no role in Headend: no value of the claim 'groups' is mapped to one (Admins)",
        ),
    ):
        assert verdict(verifier, fake.token(**claims)) == expected
    assert "'cameras' of someone@example.com is not valid" in verdict(
        verifier, fake.token(groups="managers", cameras="?")
    )
    caller = verifier.identify(fake.token(email=None, preferred_username="a\nb\ud800", exp=4_000_000_000))
    assert (caller.token_id, caller.name, caller.expire_time.timestamp()) == ("oidc:7", "a?b?", 4_000_000_000)


async def test_a_link_outlasts_the_short_token_of_whoever_signed_in(fake):
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    assert (await verifier_of(fake)).identify(fake.token()).no_later_than_expiry(tomorrow) == tomorrow


async def test_the_role_claim_may_be_nested_or_a_url_and_an_address_must_be_verified(fake):
    nested = await verifier_of(fake, role_claim="realm_access.roles")
    assert verdict(nested, fake.token(realm_access={"roles": ["noc"]})) == "operator"
    assert "has no claim" in verdict(nested, fake.token(realm_access=["noc"]))
    url = "https://example.com/roles"
    assert verdict(await verifier_of(fake, role_claim=url), fake.token(**{url: ["noc"]})) == "operator"
    by_address = await verifier_of(fake, role_claim="email", roles={"someone@example.com": "admin"})
    assert verdict(by_address, fake.token(email_verified=True)) == "admin"
    assert all(
        "not verified" in verdict(by_address, fake.token(email_verified=each)) for each in (None, False, "false")
    )


async def test_every_kind_of_key_serves_and_an_odd_one_spoils_no_other(fake):
    fake.other_keys = [7, {"kty": "RSA"}, {"kty": "EC", "crv": "?"}, {"kty": "oct", "k": "c2VjcmV0", "kid": "RS256"}]
    big, edwards = rsa.generate_private_key(65537, 2048), ed25519.Ed25519PrivateKey.generate()
    for key, algorithm in ((big, "RS256"), (big, "PS512"), (edwards, "EdDSA")):
        fake.rotate(algorithm, key, algorithm)
        verifier = await verifier_of(fake)
        assert verdict(verifier, fake.token()) == "admin"
        assert verdict(verifier, jwt.encode(fake.claims(), key, algorithm)) == "admin"


async def test_a_new_key_works_at_once_a_withdrawn_one_stops_and_many_tokens_cause_one_fetch(fake):
    provider = fake.follower()
    verifier, old = Verifier(provider), fake.token()
    async with background(provider.run()):
        await verifier.wait_for_key(old)
        assert verdict(verifier, old) == "admin"
        del fake.keys["first"]
        fake.rotate("second")
        before, new = fake.fetches, fake.token()
        await asyncio.gather(*(verifier.wait_for_key(new) for _ in range(50)))
        assert (verdict(verifier, new), fake.fetches - before) == ("admin", 1)
    assert not verdict(verifier, old).startswith("admin")


async def test_keys_outlast_an_outage_for_a_day_and_an_unknown_one_is_then_not_called_wrong(fake):
    now = [0]
    provider = fake.follower(lambda: now[0])
    verifier, token = Verifier(provider), fake.token()
    assert verdict(verifier, token).startswith("UNAVAILABLE")
    await provider.fetch()
    fake.rotate("second")
    assert "UNAUTHENTICATED: the token is signed with a key that the provider does not" in verdict(
        verifier, fake.token()
    )
    fake.status, now[0] = 503, KEEP_KEYS_SECONDS
    await provider.fetch()
    assert verdict(verifier, token) == "admin"
    assert verdict(verifier, fake.token()).startswith("UNAVAILABLE")
    now[0] += 1
    assert verdict(verifier, token).endswith("answers with status 503")
    fake.status = 200
    await provider.fetch()
    assert (verdict(verifier, token), verdict(verifier, fake.token()), provider.problem) == ("admin", "admin", "")


@pytest.mark.parametrize(
    ("discovery", "says"),
    [
        ({"issuer": "https://other.example.com"}, "it calls itself 'https://other.example.com'"),
        ({"authorization_endpoint": "javascript:alert(1)"}, "its authorization_endpoint: must be an https:// URL"),
        ({"jwks_uri": None}, "its jwks_uri"),
        ({"padding": "x" * 2**20}, "larger than"),
    ],
)
async def test_a_provider_that_answers_wrongly_is_not_used(fake, discovery, says):
    fake.discovery = discovery
    assert says in verdict(await verifier_of(fake), fake.token())


async def test_the_providers_certificate_is_checked(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with fake_provider(tls) as fake:
        assert "is not trusted" in verdict(await verifier_of(fake), fake.token())
        assert verdict(await verifier_of(fake, ca_file=tmp_path / "ca.pem"), fake.token()) == "admin"
