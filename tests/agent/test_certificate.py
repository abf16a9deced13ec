"""The copy of the certificate from which MediaMTX serves."""

import codecs

import pytest

from headend.agent.certificate import Certificate
from headend.agent.settings import LOOPBACK, Settings, StartError
from tests.support.certificates import Authority


@pytest.fixture
def files(tmp_path):
    authority = Authority(tmp_path)
    authority.renew()
    return authority


def settings_with(files):
    return Settings("a", (), (), files.folder, (), 8554, LOOPBACK, LOOPBACK, media_cert=files.cert, media_key=files.key)


def test_only_a_whole_pair_that_has_stopped_changing_is_taken_up(files, caplog):
    certificate, copy = Certificate(settings_with(files)), settings_with(files).certificate_copy
    first, (cert, key) = copy.read_bytes(), files.issue()
    for step in (files.cert.unlink, lambda: files.cert.write_bytes(cert[:300]), lambda: files.cert.write_bytes(cert)):
        step()
        certificate.poll()
        certificate.poll()
        assert copy.read_bytes() == first
    assert f"{files.key} is not the key of {files.cert}" in caplog.text
    files.key.write_bytes(codecs.BOM_UTF8 + key)
    certificate.poll()
    assert copy.read_bytes() == first
    certificate.poll()
    assert copy.read_bytes().split() == (cert + key).split()
    assert copy.stat().st_mode & 0o077 == 0


def test_an_agent_does_not_start_with_a_pair_that_cannot_be_used(files):
    files.key.write_bytes(files.issue()[1])
    with pytest.raises(StartError, match="is not the key of"):
        Certificate(settings_with(files))
    files.key.unlink()
    with pytest.raises(StartError, match=r"media-key\.pem: No such file"):
        Certificate(settings_with(files))
