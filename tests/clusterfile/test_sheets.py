"""Sheets of cameras and playlists of channels, as people save them."""

from dataclasses import replace
from datetime import timedelta

import pytest

from headend.clusterfile import ClusterFileError
from headend.clusterfile.editing import parse_settings
from headend.clusterfile.sheets import merge, parse_sheet
from headend.clusterfile.sheets.reading import MAX_SHEET_BYTES, MAX_SHEET_LINES
from headend.clusterfile.sheets.table import MAX_COLUMNS
from headend.model.errors import InvalidError
from headend.model.stream import Dvr, Stream
from tests.support.programs import ROOT

SHEET = "Title,URL,Retention days\nCafé,rtsp://h/1,30\nYard,rtsp://h/2,\n"
STREAMS = {
    "cafe": Stream("cafe", "Café", sources=("rtsp://h/1",), dvr=Dvr(timedelta(days=30))),
    "yard": Stream("yard", "Yard", sources=("rtsp://h/2",)),
}


def imported(data, present=None, shared=(), prefix="", create_times=None, **options):
    sheet = parse_sheet(data if isinstance(data, bytes) else data.encode(), "file", **options)
    result = merge(sheet, present or {}, parse_settings(shared), prefix, create_times)
    if result.problems:
        raise sheet.error(result.problems)
    return {outcome.after.name: outcome.after for outcome in result.outcomes}


def test_the_example_sheet_keeps_titles_and_puts_logins_into_the_urls():
    streams = imported((ROOT / "examples/cameras.csv").read_bytes())
    titles = {"main-gate": "Main gate", "cafe-terrace": "Café terrace", "sklad-no2": "Склад №2", "zhengmen": "正门"}
    assert {name: stream.title for name, stream in streams.items()} == titles
    assert streams["main-gate"].sources == ("rtsp://viewer:p%40ss%2Fw%2Crd@gate.cams.example.com/main",)
    assert (streams["sklad-no2"].labels, streams["sklad-no2"].bitrate_kbps) == (("indoor", "public"), 12_000)
    assert (streams["zhengmen"].disabled, streams["zhengmen"].dvr) == (True, None)


def test_a_playlist_gives_titles_groups_and_bare_urls():
    streams = imported(
        '\ufeff#EXTM3U\r\n#EXTINF:-1 tvg-name="a, b" group-title="Local news;HD",One, two\r\n#EXTVLCOPT:x=y\r\n'
        'http://h/1.m3u8|User-Agent=x\r\n\r\n#EXTINF:0 tvg-name="Три",\r\nudp://@239.1.1.1:1234\r\n'
        '#EXTINF:-1 group-title="Best",One, two\r\nhttp://h/1.m3u8\r\nrtsp://u:hunter2@bare/x'
    )
    assert [(s.name, s.title, set(s.labels), *s.sources) for s in streams.values()] == [
        ("one-two", "One, two", {"group-Best", "group-HD", "group-Local-news"}, "http://h/1.m3u8"),
        ("tri", "Три", set(), "udp://239.1.1.1:1234"),
        ("bare", "", set(), "rtsp://u:hunter2@bare/x"),
    ]


@pytest.mark.parametrize(
    "data",
    [
        SHEET.encode("utf-8-sig"),
        SHEET.replace(",", "\t").encode("utf-16"),
        SHEET.replace(",", ";").replace("\n", "\r\n"),
        SHEET.replace("\n", "\r"),
        "sep=;\n" + SHEET.replace(",", ";"),
        "Cameras at the depot,,\n,,\n" + SHEET + ",,\n\n# checked in May\n",
        SHEET.replace(",", " , ").replace("Title", "CAMERA NAME").replace("URL", "rtsp_url"),
        SHEET.replace("30", "3.00E+01"),
        SHEET.replace("30", "30 days"),
        SHEET + SHEET,
        pytest.param(SHEET.replace("\n", "," * (MAX_COLUMNS - 3) + "\n"), id="as wide as a spreadsheet"),
        SHEET.replace("days", "(seconds)").replace("30", "2592000"),
        SHEET.replace("days", "minutes").replace("30", "43200"),
        SHEET.replace("URL", "Host,Path").replace("rtsp://h/", "h,"),
        SHEET.replace("URL", "Address,IP address,RTSP path").replace("rtsp://h/", "1 Quay Road,rtsp://h/,/"),
        SHEET.replace("URL", "IP,Port,URL").replace("rtsp", "10.0.0.1,80,rtsp"),
        SHEET.replace("URL", "Source 1,Source 2,Source 3")
        .replace("/1,", "/1,,,")
        .replace("rtsp://h/2", ",,rtsp://h/2"),
    ],
)
def test_a_sheet_gives_the_same_streams_however_it_was_saved(data):
    assert imported(data) == STREAMS


def test_other_encodings_and_headings_are_read_once_they_are_named():
    data = SHEET.replace("URL", "Adresse").encode("cp1252")
    assert imported(data, encoding="cp1252", columns={"adresse": "source"}) == STREAMS


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (SHEET.encode("cp1252"), "line 2: is not UTF-8 text. Save it as UTF-8, or give its encoding"),
        (b"PK\x03\x04", "choose CSV UTF-8"),
        ("Gate,rtsp://u:hunter2@h/1\n", "has no row of headings"),
        ("title,url\n", "lists no cameras"),
        ("title,url,link\n", "'url' and 'link' both give the source"),
        ('title,url\n"Gate,rtsp://h/1\nYard,rtsp://u:hunter2@h/2\n', 'row 2: has a quote (") that is not closed'),
        ("title,url\nGate, north,rtsp://u:hunter2@h/1\n", "row 2: has more cells than headings"),
        ("title,url\nGate,u:hunter2@10.0.0.5\n", "row 2, source: must be"),
        ("title,ip\nGate,10.0.0.5\n", "row 2, source: is required for a new stream"),
        ("name,url\ngate,rtsp://h/1\ngate,rtsp://h/2\n", "row 3: has the name of row 2"),
        ("title,url\nGate,rtsp://admin:123/hunter2@c.example/1\n", "write '/' as %2F"),
        ("title,host,port\nGate,h:554,8554\n", "row 2, port: differs from the port in the host's cell"),
        ("title,host,port\nGate,h,rtsp\n", "row 2, port: must be a plain number"),
        ("title,host,path\nGate,,/main\n", "row 2, host: is needed beside a path"),
        ("title,host,path\nGate,h,rtsp://u:hunter2@h/1\n", "row 2, path: holds a whole URL"),
        ("title,url 1,source 1\n", "both give the source_1"),
        pytest.param("title,url" + "," * MAX_COLUMNS, "row 1: has more columns than the limit", id="wide headings"),
        pytest.param(SHEET + "," * MAX_COLUMNS, "row 4: has more columns than the limit", id="wide row"),
        pytest.param(SHEET + ("," * 9000 + '"\n"') * 2, "row 4: has more columns than the limit", id="wide by lines"),
        (SHEET.replace("30", "1.000"), "row 2, retention_days: 1.000 is ambiguous"),
        (SHEET.replace(" days", ""), "row 2, dvr.retention: "),
        ("#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n1.ts\n", "is the HLS playlist of one stream"),
        ("#EXTM3U\n#EXTINF:-1,One\n#EXTINF:-1,Two\nrtsp://h/2\n", "line 2, #EXTINF: has no URL"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused_with_its_place_and_no_password(data, message):
    with pytest.raises(ClusterFileError) as caught:
        imported(data)
    assert message in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_file_past_a_limit_is_refused():
    for data in (b"x" * (MAX_SHEET_BYTES + 1), b"\n" * (MAX_SHEET_LINES + 1)):
        with pytest.raises(ClusterFileError, match="than the limit"):
            imported(data)


def test_names_are_valid_and_distinct_and_depend_neither_on_the_order_nor_on_a_second_import():
    titles = ["Lobby", "Lobby", "lobby", "All", "???", "", "", "ö" * 300]
    rows = [f"{title},rtsp://h/{index}\n" for index, title in enumerate(titles)]
    streams = imported("title,url\n" + "".join(rows))
    assert sorted(stream.title for stream in streams.values()) == sorted(titles)
    backwards = "title,url\n" + "".join(reversed(rows))
    assert imported(backwards) == imported(backwards, streams) == streams


@pytest.mark.parametrize(
    "row", ["Café,rtsp://u:new@h/1", "Café,rtsp://moved/1", "Bistro,rtsp://h/1", "Cafe\u0301,rtsp://moved/1"]
)
def test_a_camera_keeps_its_name_and_its_other_settings_when_its_title_or_its_url_changes(row):
    title, url = row.split(",")
    expected = replace(STREAMS["cafe"], title=title, sources=(url,))
    assert imported(f"title,url\n{row}\n", STREAMS) == {"cafe": expected}


def test_a_second_camera_with_a_title_in_use_does_not_take_the_first_ones_stream():
    streams = imported("title,url\nYard,rtsp://a/new\nYard,rtsp://h/2\n", STREAMS)
    assert (len(streams), streams["yard"]) == (2, STREAMS["yard"])


def test_a_prefix_or_a_namespace_keeps_two_sites_with_the_same_titles_and_addresses_apart():
    assert list(imported(SHEET, STREAMS, prefix="east/")) == ["east/cafe", "east/yard"]
    assert imported(SHEET, STREAMS, ["namespace=east"]).keys().isdisjoint(STREAMS)


def test_shared_settings_fill_only_what_a_row_leaves_open():
    sheet = "title,url,days,record\nA,rtsp://h/1,30,\nB,rtsp://h/2,,\nC,rtsp://h/3,,no\n"
    streams = imported(sheet, shared=["dvr.retention=2d"])
    assert [stream.dvr and stream.dvr.retention.days for stream in streams.values()] == [30, 2, None]


@pytest.mark.parametrize(
    ("sheet", "sources"),
    [
        ("IP,Port,Path,User,Password\n10.0.0.5,554.0,live?ch=1,me,p/@", ["rtsp://me:p%2F%40@10.0.0.5:554/live?ch=1"]),
        ("Protocol,Host,Port,Path\nHTTP,fd00::5,8080,/video", ["http://[fd00::5]:8080/video"]),
        ("Host,Port,Path\ncam:8554,,main", ["rtsp://cam:8554/main"]),
        ("Host,Port,URL,URL 2\ncam,554,/main,/sub", ["rtsp://cam:554/main", "rtsp://cam:554/sub"]),
        ("Host,Path,Backup URL\ncam,main,rtsp://spare/1", ["rtsp://cam/main", "rtsp://spare/1"]),
        ("URL,Host,Path\n,cam,main", ["rtsp://cam/main"]),
        ("source_10,source_2,Source 1 URL\nrtsp://c,rtsp://b,rtsp://a", ["rtsp://a", "rtsp://b", "rtsp://c"]),
        ("Backup URL 2,Backup URL 1,URL\nrtsp://c,rtsp://b,rtsp://a", ["rtsp://a", "rtsp://b", "rtsp://c"]),
        ("URL,User,Password\nudp://239.1.1.1:5000,me,pw", ["udp://239.1.1.1:5000"]),
    ],
)
def test_sources_are_joined_from_their_parts_and_ordered_by_their_numbers(sheet, sources):
    (stream,) = imported(sheet).values()
    assert list(stream.sources) == sources


@pytest.mark.parametrize("sheet", ["name,ip\nyard,10.0.0.5", "name,url,ip,port\nyard,,10.0.0.5,80"])
def test_an_ip_address_that_is_only_a_note_does_not_replace_a_source(sheet):
    assert imported(sheet, STREAMS) == {"yard": STREAMS["yard"]}


SHOPS = "Shop,Camera,Host,Path\nKöln Süd,Till 1,10.0.0.5,a\nBonn,Till 1,10.0.0.5,a\n"


def test_a_pattern_names_cameras_that_differ_only_in_their_shop_and_finds_them_again():
    streams = imported(SHOPS, prefix="de/", name_pattern="{shop}/{Camera}")
    assert {name: stream.title for name, stream in streams.items()} == dict.fromkeys(
        ["de/koln-sud/till-1", "de/bonn/till-1"], "Till 1"
    )
    moved = imported(SHOPS.replace("10.0.0.5", "10.0.0.6", 1), streams, prefix="de/", name_pattern="{Shop}/{Camera}")
    assert [(name, *stream.sources) for name, stream in moved.items()] == [
        ("de/koln-sud/till-1", "rtsp://10.0.0.6/a"),
        ("de/bonn/till-1", "rtsp://10.0.0.5/a"),
    ]
    assert parse_sheet(SHOPS.encode(), "file", name_pattern="{Shop}/{Camera}").notes == []


@pytest.mark.parametrize(
    ("sheet", "pattern", "message"),
    [
        (SHOPS, "{Store}/{Camera}", "has no heading 'Store', which --name names"),
        (SHOPS.replace("Bonn", ""), "{Shop}/{Camera}", "row 3, --name: needs a letter or a digit in 'Shop'"),
        (SHOPS.replace("Bonn,Till 1,10", "koln sud,Till 1,11"), "{Shop}/{Camera}", "row 3: has the name of row 2"),
        (SHEET, "{URL}", "may hold a secret"),
        (SHOPS, "Shop", "needs a heading in braces"),
        (SHOPS, "{Shop} {Camera}", "may hold only"),
    ],
)
def test_a_pattern_that_cannot_name_every_camera_is_refused(sheet, pattern, message):
    with pytest.raises((ClusterFileError, InvalidError), match=message):
        imported(sheet, name_pattern=pattern)


@pytest.mark.parametrize(
    ("sheet", "elsewhere"),
    [
        ("url\nrtsp://10.0.0.1/a\nrtsp://10.0.0.2/a\n", "title,url\nOther,rtsp://far/a\n"),
        ("url\nrtsp://nvr/10.0.0.1\nrtsp://nvr/2\n", "url\nrtsp://nvr/3\n"),
        ("title,url\nDoor,rtsp://10.0.0.1/a\nYard,rtsp://10.0.0.2/a\n", "name,title,url\nfar,Door,rtsp://far/a\n"),
        ("title,group,url\nDoor,Bonn,rtsp://10.0.0.1/a\n", "name,title,group,url\nfar,Door,Ulm,rtsp://far/a\n"),
        ("url 1,url 2\nrtsp://10.0.0.1/a,rtsp://spare/a\n", "url\nrtsp://far/a\n"),
        ('#EXTINF:-1 tvg-id="a.de",News\nhttp://10.0.0.1/a\n', "name,title,url\nfar,News,rtsp://far/a\n"),
    ],
)
def test_one_changed_address_updates_its_stream_though_the_title_is_missing_or_in_use_elsewhere(sheet, elsewhere):
    first = imported(sheet)
    others = imported(elsewhere, first)
    assert others.keys().isdisjoint(first)
    times = dict.fromkeys(first, 1) | dict.fromkeys(others, 2)
    again = imported(sheet.replace("10.0.0.1", "10.0.0.9"), first | others, create_times=times)
    assert {name: stream.sources[0] for name, stream in again.items()} == {
        name: stream.sources[0].replace("10.0.0.1", "10.0.0.9") for name, stream in first.items()
    }


def test_a_new_camera_in_a_part_of_a_list_with_no_titles_takes_no_stream():
    first = imported("url\nrtsp://a/1\nrtsp://nvr/1\nrtsp://c/1\n")
    again = imported("url\nrtsp://a/1\nrtsp://nvr/2\n", first, create_times=dict.fromkeys(first, 1))
    assert len(again.keys() - first.keys()) == 1


def test_a_new_stream_that_may_be_a_second_copy_is_pointed_out():
    first = imported("title,url\nDoor,rtsp://a/1\nDoor,rtsp://b/1\n")
    (note,) = merge(parse_sheet(b"title,url\nDoor,rtsp://c/1\n", "file"), first, {}).notes
    assert note.startswith("row 2 makes door, with the title of door-")
    (note,) = merge(parse_sheet(b"title,url\nYard,rtsp://h/2\n", "file", name_pattern="a/{title}"), STREAMS, {}).notes
    assert note.startswith("row 2 makes a/yard, with the address of yard.")
