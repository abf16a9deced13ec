"""The sources that people really have, on one agent. `make test` tries those of ALWAYS, and `make test-sources` all."""

import pytest
import pytest_asyncio

from tests.video.sources.codec_table import AUDIO, VIDEO, row_trial, table
from tests.video.sources.rig import running_trials
from tests.video.sources.trials import CARRIED, FAILING, RECOVERING

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.timeout(300)]

ROWS = {f"codec-{codec.lower().replace('.', '')}": row_trial(codec, cells) for codec, cells in table().items()}
TRIALS = RECOVERING | CARRIED | ROWS | FAILING
ALWAYS = {
    *("second-source", "clock-leaps-back"),
    *("plain-rtsp", "g711-with-password", "mpegts-in-rtsp", "redirect-to-mpegts"),
    *("codec-mpeg-2", "wrong-password", "rtsps-wrong-fingerprint"),
}


def pytest_generate_tests(metafunc):
    for marker in metafunc.definition.iter_markers("trials"):
        everything = metafunc.config.getoption("all_sources")
        metafunc.parametrize("name", [name for name in marker.args if everything or name in ALWAYS])


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def outcomes(request, tmp_path_factory):
    """The trials of the selected tests, all begun."""
    selected = [item for item in request.session.items if item.get_closest_marker("trials")]
    names = [item.callspec.params["name"] for item in selected]
    async with running_trials(tmp_path_factory.mktemp("sources"), {name: TRIALS[name] for name in names}) as tasks:
        yield tasks


@pytest.mark.trials(*RECOVERING)
async def test_a_stream_plays_and_records_after_a_fault_of_its_source(outcomes, name):
    await outcomes[name]


@pytest.mark.trials(*CARRIED)
async def test_a_source_gives_hls_rtsp_and_a_clip_of_the_right_length_with_sound(outcomes, name):
    await outcomes[name]


@pytest.mark.trials(*ROWS)
async def test_a_codec_reaches_each_protocol_as_the_manual_says(outcomes, name):
    await outcomes[name]


@pytest.mark.trials(*FAILING)
async def test_a_source_that_gives_no_video_is_failing_and_status_says_why(outcomes, name):
    await outcomes[name]


async def test_the_table_has_every_codec_and_each_trial_of_make_test_exists():
    assert list(table()) == [*VIDEO, *AUDIO]
    assert set(TRIALS) > ALWAYS
