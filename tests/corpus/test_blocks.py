"""Sites, blocks, groups and deployments."""

import shutil

import pandas as pd
import pytest

from soundfold.corpus.clocks import time_in_name
from soundfold.corpus.deployments import read_deployments
from soundfold.corpus.settings import DataSettings
from tests.corpus.trees import audio, blocks, calls, clean, doubts, problem, read, table

YEARS = "casey2014/a.wav", "Casey2017/b.wav", "kerguelen2015/c.wav", "ElephantIsland2013Aural/d.wav"


def tree(root, *files, **settings):
    audio(root, *files)
    table(root, "annotations.csv", "file,label,start_s,end_s", *(f"{file},fin,1,2" for file in files))
    return read(root, **settings)


def test_the_years_of_a_site_are_held_out_together(tmp_path):
    assert blocks(tree(tmp_path, *YEARS)) == ["Casey", "ElephantIsland", "Kerguelen"]
    by_year = ["Casey2014", "Casey2017", "ElephantIsland2013Aural", "Kerguelen2015"]
    assert blocks(read(tmp_path, block_by="site-year")) == by_year


@pytest.mark.parametrize(
    "path", ["audio/{}/x.wav", "train/{}/wav/x.wav", "2019/{}/x.wav", "{}/2019-05-01/unit7/x.wav"]
)
def test_folders_of_format_split_and_date_are_not_sites(tmp_path, path):
    corpus = tree(tmp_path, path.format("North"), path.format("South"))
    assert blocks(corpus) == ["North", "South"]
    assert set(corpus.recordings["split"]) == {"train" if "train" in path else ""}


def test_years_months_and_days_come_from_file_names(tmp_path):
    tree(tmp_path, "A/20191231_100000.wav", "A/20200101_100000.wav", "B/20200102_100000.wav")
    assert blocks(read(tmp_path, block_by="site-year")) == ["A2019", "A2020", "B2020"]
    assert blocks(read(tmp_path, block_by="month")) == ["A-2019-12", "A-2020-01", "B-2020-01"]
    assert blocks(read(tmp_path, block_by="day", exclude="A-2019-12-31")) == ["A-2020-01-01", "B-2020-01-02"]
    assert problem(tree(tmp_path, "B/x.wav", block_by="month"), "no start time").fatal


def test_one_site_is_split_by_day_and_says_so(tmp_path):
    corpus = tree(tmp_path, "A/x/20200101_100000.wav", "A/x/20200101_110000.wav", "A/y/20200102_100000.wav")
    assert corpus.recordings["block"].tolist() == ["2020-01-01", "2020-01-01", "2020-01-02"]
    found = problem(corpus, "one site")
    assert "not cross-site" in found.message
    assert not found.fatal


def test_sites_come_from_a_pattern(tmp_path):
    assert blocks(tree(tmp_path, "N_1.wav", "N_2.wav", "S_1.wav", site_pattern="^(.)_")) == ["N", "S"]
    assert problem(read(tmp_path, site_pattern="^(N)_"), "no site").file == "S_1.wav"


def test_sites_groups_and_splits_come_from_columns(tmp_path):
    audio(tmp_path, "a.wav", "b.wav", "c.wav")
    rows = "a.wav,1,N,r1,Training", "b.wav,0,N,r1,val", "c.wav,1,S,r1,test"
    table(tmp_path, "clips.csv", "file,present,site,source,split", *rows)
    recordings = clean(tmp_path, columns={"group": "source"}).recordings
    assert recordings[["block", "group", "split"]].to_numpy().tolist() == [
        ["N", "a.wav", "train"],
        ["N", "a.wav", "val"],
        ["S", "c.wav", "test"],
    ]


def test_clips_of_one_recording_are_one_group(tmp_path):
    corpus = tree(tmp_path, "A/r1_0.wav", "A/r1_1.wav", "A/r2_0.wav", "B/r1_0.wav", group_pattern=r"/(r\d)_")
    assert corpus.recordings["group"].tolist() == ["A/r1_0.wav", "A/r1_0.wav", "A/r2_0.wav", "B/r1_0.wav"]


def test_clips_that_carry_one_start_time_are_one_group(tmp_path):
    corpus = tree(
        tmp_path, "A/20100106_050000_052s.wav", "A/20100106_050000_251s.wav", "B/20100106_050000.wav"
    )
    assert corpus.recordings["group"].nunique() == 2


@pytest.mark.parametrize("name", ["ElephantIsland2013Aural", "elephantisland", "ElephantIsland2013Aural/"])
def test_an_excluded_block_is_not_opened_and_its_faults_stop_nothing(tmp_path, name):
    tree(tmp_path, *YEARS)
    (tmp_path / YEARS[-1]).write_bytes(b"")
    with (tmp_path / "annotations.csv").open("a") as file:
        file.write(f"{YEARS[-1]},seal,5,5\nElephantIsland2013Aural/gone.wav,seal,1,2\n")
    corpus = read(tmp_path, exclude=name)
    assert (blocks(corpus), corpus.classes, corpus.problems) == (["Casey", "Kerguelen"], ("fin",), ())


def test_an_exclusion_that_matches_nothing_is_reported(tmp_path):
    found = problem(tree(tmp_path, *YEARS, exclude=["Casey2071"]), "nothing to exclude")
    assert "Did you mean 'Casey2017'?" in found.message
    assert not found.fatal


def test_a_block_does_not_depend_on_the_others(tmp_path):
    whole = tree(tmp_path, *YEARS)
    fewer = read(tmp_path, exclude=["Kerguelen"])
    assert (
        whole.recordings[whole.recordings["block"] != "Kerguelen"]
        .reset_index(drop=True)
        .equals(fewer.recordings)
    )
    assert calls(whole)[:-1] == calls(fewer)


def test_the_same_audio_in_two_blocks_is_an_error_and_in_one_is_one_group(tmp_path):
    tree(tmp_path, "A/a.wav", "B/b.wav")
    audio(tmp_path, "A/one.wav", "A/two.flac", seed=1)
    assert clean(tmp_path).recordings["group"].tolist() == ["A/a.wav", "A/one.wav", "A/one.wav", "B/b.wav"]
    shutil.copy(tmp_path / "A/a.wav", tmp_path / "B/copy.wav")
    found = problem(read(tmp_path), "same audio in two blocks")
    assert (found.file, found.fatal, "A/a.wav" in found.message) == ("B/copy.wav", True, True)


def test_a_folder_for_each_species_gives_labels_and_no_sites(tmp_path):
    audio(tmp_path, "wren/a.wav", "jay/b.wav", "noise/c.wav")
    assert problem(read(tmp_path), "unlisted classes").fatal
    corpus = clean(tmp_path, unlisted="absent")
    assert calls(corpus) == [("jay/b.wav", "jay", 0, 10), ("wren/a.wav", "wren", 0, 10)]
    assert not problem(corpus, "one site").fatal
    assert corpus.recordings["site"].nunique() == 1


def test_species_folders_may_lie_inside_sites(tmp_path):
    audio(tmp_path, "N/owl/a.wav", "N/absent/b.wav", "S/owl/c.wav", "S/absent/d.wav")
    corpus = clean(tmp_path)
    assert (blocks(corpus), corpus.classes, len(corpus.calls)) == (["N", "S"], ("owl",), 2)


def test_species_folders_are_recognised_from_a_table_too(tmp_path):
    audio(tmp_path, "Wren/a.wav", "Jay/b.wav")
    table(tmp_path, "annotations.csv", "file,label,start_s,end_s", "Wren/a.wav,wren,1,2", "Jay/b.wav,jay,1,2")
    assert "'Jay', 'Wren'" in problem(clean(tmp_path), "folders are labels").message
    assert blocks(clean(tmp_path, site_pattern="^([^/]+)/")) == ["Jay", "Wren"]


def test_a_site_that_shares_a_species_name_with_one_of_its_labels_stays_a_site(tmp_path):
    audio(tmp_path, "Seal/a.wav", "North/b.wav")
    rows = "Seal/a.wav,seal,1,2", "Seal/a.wav,fin,3,4", "North/b.wav,seal,1,2"
    table(tmp_path, "annotations.csv", "file,label,start_s,end_s", *rows)
    assert blocks(clean(tmp_path)) == ["North", "Seal"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("20150225_070000.wav", "2015-02-25 07:00:00"),
        ("200_2013-12-25_06-00-00.wav", "2013-12-25 06:00:00"),
        ("20140120_190000_AWI251-01_AU0231_250Hz.wav", "2014-01-20 19:00:00"),
        ("20150102-140944.wav", "2015-01-02 14:09:44"),
        ("2014-02-18T21-00-00_250.wav", "2014-02-18 21:00:00.250000"),
        ("20140915_120000-5511300F.wav", "2014-09-15 12:00:00"),
        ("AMAR173.4.20190916T061248Z.wav", "2019-09-16 06:12:48+00:00"),
        ("67674121.181018013806.wav", "2018-10-18 01:38:06"),
        ("CINMS18B_d06_120622_055731.d100.x.wav", "2012-06-22 05:57:31"),
        ("79296_Brunswick03_002K_M06_UTCm5_20161217_001500.aif", "2016-12-17 00:15:00-05:00"),
        ("SM4_20200301$053000.wav", "2020-03-01 05:30:00"),
        ("20201341_250000.wav", "None"),
        ("XC123456.wav", "None"),
    ],
)
def test_recorders_names_give_their_start(name, expected):
    assert str(time_in_name(name)) == expected


def test_a_time_format_may_span_folders():
    assert str(time_in_name("A/01.02.20/0530.wav", "%d.%m.%y/%H%M")) == "2020-02-01 05:30:00"


@pytest.mark.parametrize(
    "wrong",
    [
        {"timezone": "Mars"},
        {"time_format": "%H"},
        {"site_pattern": "("},
        {"site_pattern": "a"},
        {"encoding": "x"},
    ],
)
def test_a_setting_that_cannot_work_is_refused_by_name(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        DataSettings(**wrong)


def test_deployments_give_zone_site_channel_and_time_in_the_water(tmp_path):
    files = (
        "u1/20200601_110000.wav",
        "u1/20200601_120000.wav",
        "u2/20200601_120000.wav",
        "u3/UTCz_20200601_120000.wav",
    )
    tree(tmp_path, *files)
    audio(tmp_path, files[2], channels=2)
    table(
        tmp_path,
        "deployments.csv",
        "folder,site,timezone,channel,start,end",
        "u1,North,Europe/Oslo,,2020-06-01 12:00:04,2020-06-01",
        "u2,North,-5,2,,",
        "u3,South,-5,,,",
        "u4,South,,,,",
    )
    corpus = clean(tmp_path)
    assert corpus.recordings["start_utc"].dt.hour.tolist() == [10, 17, 12]
    assert corpus.recordings[["block", "channel"]].to_numpy().tolist() == [
        ["North", 0],
        ["North", 1],
        ["South", 0],
    ]
    assert doubts(corpus) == [(files[1], "*", 0, 4)]
    assert problem(corpus, "outside its deployment").file == files[0]
    assert problem(corpus, "unused deployment").row == 5


def test_unannotated_audio_is_dated_by_the_deployment_that_covers_it(tmp_path):
    files = "A/20200101_120000.wav", "A/20210101_120000.wav", "A/x.wav", "B/20200101_120000.wav"
    audio(tmp_path, *files)
    table(
        tmp_path, "A/deployment_info.csv", "UTC_offset,start,end", "1,2019-12-01,2020-02-01", "2,2020-12-01,"
    )
    starts = read_deployments(str(tmp_path), DataSettings(timezone="-3")).start_utc(files)
    expected = pd.to_datetime(["2020-01-01 11:00", "2021-01-01 10:00", None, "2020-01-01 15:00"], utc=True)
    assert starts.tolist() == expected.tolist()


def test_a_deployment_with_an_unknown_zone_stops_a_run(tmp_path):
    table(tmp_path, "deployments.csv", "folder,timezone", "A,local")
    found = problem(tree(tmp_path, "A/a.wav"), "bad deployment")
    assert (found.row, found.fatal) == (2, True)
