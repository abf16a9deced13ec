"""How a recorder's first segment from a new ingest is noticed."""

from headend.agent.mediamtx.first_segments import FirstSegments
from headend.agent.reconcile.desired import Recording
from headend.agent.reconcile.paths import MediaPath, Observations
from headend.agent.reconcile.reconciler import Plan


async def test_a_segment_that_is_named_in_the_future_hides_no_new_one(tmp_path):
    (tmp_path / "cam").mkdir()
    (tmp_path / "cam" / "1900000000-000000.mp4").touch()
    segments = FirstSegments()
    await segments.apply(Plan({"cam": MediaPath(recording=Recording(str(tmp_path), 60))}, awaited_segments={"cam"}))
    assert not (await segments.observe(Observations())).written
    (tmp_path / "cam" / "1800000000-000000.mp4").touch()
    assert (await segments.observe(Observations())).written == {"cam"}
