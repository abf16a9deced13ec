"""What an import keeps of an M3U playlist besides titles and URLs."""

import pytest

from headend.clusterfile.sheets import fallback_advice, merge, parse_sheet, with_fallbacks
from headend.model.stream import Channel, RtspTransport, SourceOptions

AGENT, PAGE = "Mozilla/5.0 (KHTML, like Gecko) a+b", "https://tv.example/watch?id=1&lang=de"
ESCAPED_AGENT = "Mozilla%2F5.0%20(KHTML%2C%20like%20Gecko)%20a+b"


def sheet_of(text, **options):
    return parse_sheet(text.encode(), "list.m3u", **options)


def streams_of(sheet, present=None):
    result = merge(sheet, present or {}, {})
    assert result.problems == []
    return {outcome.after.name: outcome.after for outcome in result.outcomes}


def channel(guide_id, title, url, group=""):
    return f'#EXTINF:-1 tvg-id="{guide_id}" group-title="{group}",{title}\n{url}\n'


@pytest.mark.parametrize(
    "entry",
    [
        f"#EXTINF:-1,One\n#EXTVLCOPT:http-user-agent={AGENT}\n#EXTVLCOPT:http-referrer={PAGE}\nhttp://h/1",
        f'#EXTVLCOPT:http-user-agent="{AGENT}"\n#extvlcopt::http-referer={PAGE}\n#EXTINF:-1,One\nhttp://h/1',
        f'#EXTINF:-1 http-user-agent="{AGENT}" http-referrer="{PAGE}",One\nhttp://h/1',
        f'#EXTINF:-1 tvg-id= User-Agent="{AGENT}" referer={PAGE},One\nhttp://h/1',
        f"#EXTINF:-1,One\nhttp://h/1|User-Agent={ESCAPED_AGENT}&Referer={PAGE}",
        f'#EXTINF:-1 user-agent="old",One\nhttp://h/1|referer={PAGE}&user-agent={AGENT}',
        f'#EXTINF:-1,One\nhttp://h/1|Referer="{PAGE}"|User-Agent="{AGENT}"',
        f'#EXTINF:-1,One\n#EXTHTTP:{{"User-Agent":"{AGENT}","Referer":"{PAGE}"}}\nhttp://h/1',
        f"#KODIPROP:inputstream.adaptive.stream_headers=User-Agent={AGENT}&Referer={PAGE}\n#EXTINF:-1,One\nhttp://h/1",
    ],
)
def test_the_user_agent_and_the_referer_are_kept_in_every_notation_and_only_for_their_channel(entry):
    sheet = sheet_of(f"#EXTM3U\n{entry}\n#EXTINF:-1,Two\nhttp://h/2\n")
    one, two = streams_of(sheet).values()
    assert (one.title, one.sources, one.source_options) == ("One", ("http://h/1",), SourceOptions(AGENT, PAGE))
    assert (two.source_options, sheet.notes) == (SourceOptions(), [])


def test_the_guide_id_number_logo_and_group_are_kept_with_the_transport_and_the_programme():
    text = (
        '#EXTM3U user-agent="Box"\n#EXTINF:-1 tvg-id="one.de" tvg-chno="7.1" tvg-logo="http://h/a,b.png",One\n'
        "#EXTGRP:Local news\n#EXTVLCOPT:program=102\n#EXTVLCOPT:rtsp-tcp\nrtp://10.0.0.5@232.1.1.1:5000\n"
    )
    (stream,) = streams_of(sheet_of(text, name_pattern="{group}/{tvg-id}")).values()
    assert (stream.name, stream.sources) == ("local-news/one-de", ("rtp://10.0.0.5@232.1.1.1:5000",))
    assert stream.channel == Channel("one.de", "7.1", "http://h/a,b.png", "Local news")
    assert stream.source_options == SourceOptions("Box", rtsp_transport=RtspTransport.TCP, program=102)


def test_what_cannot_be_kept_is_named_without_its_value_and_the_channel_is_imported():
    sheet = sheet_of(f'#EXTINF:-1 tvg-logo="data:{"A" * 5000}",One\nhttp://h/1|Cookie=hunter2\n')
    assert streams_of(sheet)["one"].channel == Channel()
    assert sheet.notes == [
        "line 2: the option 'cookie' is left out, here and below",
        "line 1: a tvg-logo with a control character or over 4,096 characters is left out, here and below",
    ]


def test_an_escaped_line_break_cannot_add_a_header():
    (problem,) = merge(sheet_of("http://h/1|User-Agent=a%0D%0AX-Admin: 1"), {}, {}).problems
    assert problem.field == "source_options.user_agent"


def test_a_channel_that_is_listed_in_two_groups_keeps_its_group_when_they_change_places():
    news, best = channel("a", "One", "http://h/1", "News"), channel("a", "One", "http://h/1", "Best")
    streams = streams_of(sheet_of(news + best))
    assert streams["one"].channel.group == "News"
    assert streams_of(sheet_of(best + news), streams) == streams


def test_entries_with_one_guide_id_become_fallbacks_only_when_asked():
    sheet = sheet_of(
        channel("a", "One live", "https://youtu.be/x")
        + channel("a", "One HD", "http://h/hd|User-Agent=x")
        + channel("none", "Two", "http://h/2")
        + channel("a", "One SD", "http://h/sd")
        + channel("none", "Three", "http://h/3")
        + channel("a", "One abroad", "http://far/1|User-Agent=y")
    )
    assert len(streams_of(sheet)) == 6
    assert "for 1 channel; --fallbacks" in fallback_advice(sheet)[0]
    joined = with_fallbacks(sheet)
    streams = streams_of(joined)
    assert list(streams) == ["one-hd", "two", "three", "one-abroad"]
    assert streams["one-hd"].sources == ("http://h/hd", "http://h/sd", "https://youtu.be/x")
    assert joined.notes[0].endswith("other source options than its channel's first entry: line 12")
    assert streams_of(joined, streams) == streams


def test_a_bad_fallback_or_one_too_many_does_not_cost_the_channel():
    urls = ["ftp://h/0", *(f"http://h/{index}" for index in range(33))]
    joined = with_fallbacks(sheet_of("".join(channel("a", "One", url) for url in urls)))
    result = merge(joined, {}, {})
    assert [problem.place for problem in result.problems] == [2]
    assert [outcome.after.sources for outcome in result.outcomes] == [tuple(urls[1:33])]
    assert joined.notes == ["left out, since a stream has at most 32 sources: line 68"]


def test_a_link_to_a_video_site_is_warned_of_and_a_stream_that_only_looks_like_one_is_not():
    urls = [
        "https://www.YouTube.com/@news/live",
        "https://twitch.tv/news",
        "https://cdn.dailymotion.com/live/x.m3u8?auth=1",
        "https://notyoutube.com/live",
        "https://youtube.com.example/live",
    ]
    assert merge(sheet_of("\n".join(urls)), {}, {}).notes == [
        "a link to youtube.com is a web page and not a stream, so it will not play: line 1",
        "a link to twitch.tv is a web page and not a stream, so it will not play: line 2",
    ]
