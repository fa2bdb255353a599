import signal
import subprocess
import sys
import time
from pathlib import Path

import crowsetta
import fsspec
import numpy as np
import pandas as pd
import pytest
import ray
import soundfile

from soundfold.commands.predict import predict
from soundfold.commands.score import score
from soundfold.corpus.annotations import read_annotations
from soundfold.detect import detections, scorer
from soundfold.errors import UserError
from soundfold.results.lease import Lease
from tests.cluster.fixtures import s3, s3_server  # noqa: F401
from tests.detect.loudness import loudness_bundle, write_sound
from tests.support import COMMAND, REPOSITORY


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return loudness_bundle(tmp_path_factory.mktemp("loudness") / "model")


@pytest.fixture
def audio(tmp_path):
    return tmp_path / "audio"


@pytest.fixture
def find(model, audio, tmp_path):
    return lambda *more, model=model, audio=audio, out="out": predict(
        model, audio, *more, out=tmp_path / out, trust=True
    )


def spans(folder):
    return folder.detections[["file", "start_s", "end_s"]].to_numpy().tolist()


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("variant", ["min-max", "noise-floor"])
def test_a_test_block_gets_the_scores_that_cross_validation_recorded(finished_run, tmp_path, variant):
    row = finished_run.trials.query("variant == @variant and level == 'call'").iloc[-1]
    trial = finished_run.path("trials", row["trial"])
    recorded = pd.read_parquet(f"{trial}/predictions.parquet").query("split == 'test'")

    folder = predict(trial, f"{finished_run.manifest.corpus.root}/{row['test_block']}", out=tmp_path)

    scores = folder.scores
    assert (row["test_block"] + "/" + scores["file"]).tolist() == recorded["file"].tolist()
    assert (
        scores[["start_s", "end_s"]].to_numpy().tolist() == recorded[["start_s", "end_s"]].to_numpy().tolist()
    )
    np.testing.assert_allclose(scores["score"], recorded["score"], rtol=0, atol=2e-7)


def test_ray_writes_the_same_files_as_one_process(finished_run, tmp_path):
    trial, root = (
        finished_run.path("trials", finished_run.trials["trial"].iloc[-1]),
        finished_run.manifest.corpus.root,
    )
    (broken := tmp_path / "broken.wav").write_bytes(b"")
    for name in ("true", "false"):
        assert len(predict(trial, root, broken, f"cluster.ray={name}", out=tmp_path / name).detections)
    assert contents(tmp_path / "true") == contents(tmp_path / "false")
    every_cpu = ray.remote(num_cpus=ray.cluster_resources()["CPU"])(lambda: "free")
    assert ray.get(every_cpu.remote(), timeout=20) == "free"


def test_bad_audio_is_listed_stops_nothing_and_is_no_effort(find, audio):
    for hour in range(4):
        write_sound(audio / f"20240101_0{hour}0000.wav", 36, [5])
    (audio / "20240101_010000.wav").write_bytes(b"")
    cut = audio / "20240101_020000.wav"
    cut.write_bytes(cut.read_bytes()[:5000])

    folder = find()

    assert spans(folder) == [["20240101_000000.wav", 4, 8], ["20240101_030000.wav", 4, 8]]
    unreadable = pd.read_csv(folder.path("unreadable.csv"))
    assert unreadable["file"].tolist() == ["20240101_010000.wav", "20240101_020000.wav"]
    assert unreadable["problem"].str.contains("cut off").all()
    hours = folder.presence("hour")
    assert hours["effort_h"].tolist() == [0.01, 0, 0, 0.01]
    assert hours["present"].fillna(-1).tolist() == hours["detections"].fillna(-1).tolist() == [1, -1, -1, 1]

    write_sound(cut, 36, [9])
    assert ["20240101_020000.wav", 8, 12] in spans(find())


def test_a_file_that_fails_midway_leaves_its_neighbours_their_own_scores(find, audio):
    write_sound(audio / "a.wav", 9, [1])
    write_sound(audio / "c.wav", 9, [5.5])
    samples = np.full(1_500_000, 0.1)
    samples[1_200_000] = np.nan
    soundfile.write(audio / "b.wav", samples, 250, "FLOAT")
    folder = find()
    assert spans(folder) == [["a.wav", 0, 4], ["c.wav", 4, 9]]
    assert "not finite" in folder.recordings["problem"][1]


def test_a_chirp_is_found_alike_at_any_sample_rate(find, audio):
    for rate in (250, 1000):
        write_sound(audio / f"{rate}.wav", 30, [13], rate)
    found = find().detections
    assert found[["start_s", "end_s", "low_hz", "high_hz"]].to_numpy().tolist() == [[12, 16, 0, 125]] * 2
    assert np.ptp(found["score"]) < 0.01


def test_audio_without_most_of_the_band_is_not_taken_for_silence(find, audio):
    write_sound(audio / "slow.wav", 30, rate=100)
    with pytest.raises(UserError, match="less than half of the model's band"):
        find()


def test_late_calls_are_placed_without_drift(find, audio, tmp_path):
    odd = loudness_bundle(tmp_path / "odd", window_s=1.332, hop_s=0.444, stft_hop=37)
    write_sound(audio / "day.flac", 70_010, [3_590, 70_000.25])
    found = find("scoring.most_joined=null", model=odd).detections
    middles_s = (found["start_s"] + found["end_s"]) / 2
    assert middles_s.tolist() == pytest.approx([3_590.5, 70_000.75], abs=0.444 / 2)


def test_a_combined_raven_table_runs_on_and_keeps_the_file_offset(find, audio, tmp_path):
    write_sound(audio / "a.wav", 10.6)
    write_sound(audio / "b.wav", 10.6, [1.05])
    folder = find("threshold=0.9", model=loudness_bundle(tmp_path / "short", window_s=1, hop_s=1))
    (row,) = pd.read_csv(folder.path("detections.selections.txt"), sep="\t").to_dict("records")
    assert (row["Begin Time (s)"], row["File Offset (s)"], row["Begin File"]) == (11.6, 1.0, "b.wav")


@pytest.mark.parametrize("tail", ["cover", "drop"])
def test_a_call_at_the_very_end_is_found_and_no_detection_passes_an_end(find, audio, tmp_path, tail):
    write_sound(audio / "long.wav", 30, [28.9])
    write_sound(audio / "short.wav", 3.001, [1], rate=1000)
    write_sound(audio / "shorter.wav", 2.999, [1], rate=1000)
    folder = find(model=loudness_bundle(tmp_path / "model", tail=tail))
    assert spans(folder) == [["long.wav", 26, 30], ["short.wav", 0, 3], ["shorter.wav", 0, 2.999]]


def test_a_file_gets_the_same_detections_alone_and_in_a_folder(find, audio, monkeypatch):
    monkeypatch.setattr(detections, "READ_AT_ONCE", 1)
    monkeypatch.setattr(detections, "SCORES_PER_PART", 1)
    for seed, name in enumerate("abc"):
        write_sound(audio / f"{name}.wav", 50, [1, 21, 25, 29, 33, 48.5], seed=seed)
    alone, together = find(audio=audio / "b.wav", out="alone"), find()
    assert alone.detections[["start_s", "end_s"]].to_numpy().tolist() == [
        [0, 4],
        [20, 32],
        [32, 36],
        [46, 50],
    ]
    assert together.detections.query("file == 'b.wav'").reset_index(drop=True).equals(alone.detections)
    combined = pd.read_csv(together.path("detections.selections.txt"), sep="\t")
    assert combined["Selection"].tolist() == list(range(1, 13))
    assert combined["Begin Time (s)"].iloc[-1] == 146


def test_digital_silence_has_finite_scores(find, audio):
    audio.mkdir()
    soundfile.write(audio / "a.wav", np.zeros(15_000), 250)
    folder = find()
    assert np.isfinite(folder.scores["score"]).all()
    assert len(folder.scores) == 15
    assert folder.detections.empty


def test_every_format_reads_back(find, audio):
    for name in ("20240101_235950.wav", "20240301_120000.flac"):
        write_sound(audio / "reef" / name, 30, [13, 25])
    folder = find()

    def boxes(table):
        found = table.to_annot().bboxes
        assert {box.label for box in found} == {"call"}
        return [[box.onset, box.offset, box.low_freq, box.high_freq] for box in found]

    raven = crowsetta.formats.bbox.Raven.from_file
    assert (
        boxes(raven(folder.path("raven/reef/20240101_235950.Table.1.selections.txt")))
        == boxes(crowsetta.formats.bbox.AudBBox.from_file(folder.path("audacity/reef/20240101_235950.txt")))
        == [[12, 16, 0, 125], [24, 28, 0, 125]]
    )
    assert [box[0] for box in boxes(raven(folder.path("detections.selections.txt")))] == [12, 24, 42, 54]
    assert Path(folder.path("biodcase.csv")).read_text().splitlines()[:2] == [
        "dataset,filename,annotation,start_datetime,end_datetime",
        "reef,20240101_235950.wav,call,2024-01-02T00:00:02.000+00:00,2024-01-02T00:00:06.000+00:00",
    ]
    assert folder.scores["start_utc"][3] == pd.Timestamp("2024-01-02 00:00:02Z")
    for name in ("detections.csv", "detections.selections.txt", "biodcase.csv", "raven", "audacity"):
        assert read_annotations(folder.path(name)).calls["start_s"].tolist() == [12, 24] * 2, name
        assert score(folder.path(name), folder.url).by_class["call"]["f1"] == 1, name


def test_names_stay_text(find, audio, tmp_path):
    classes = ("<b>", "=1+1", "NA")
    write_sound(audio / "=cmd.wav", 8, [1])
    folder = find(model=loudness_bundle(tmp_path / "odd", classes))
    assert "\n'=cmd.wav,'=1+1," in Path(folder.path("detections.csv")).read_text()
    assert folder.detections[["file", "label"]].to_numpy().tolist() == [
        ["=cmd.wav", name] for name in classes
    ]
    assert folder.scores["class"].tolist() == [*classes] * 2


def test_presence_has_effort_a_minimum_count_and_local_clocks(find, audio):
    write_sound(audio / "north" / "wav" / "20240101_185900.wav", 120, [10, 70, 90])
    write_sound(audio / "north" / "2024-01" / "20240103_200000.wav", 36)
    write_sound(audio / "south" / "20240101_120000.wav", 72, [10, 30, 50])
    write_sound(audio / "south" / "undated.wav", 36, [10])
    (audio / "deployments.csv").write_text(
        "folder,timezone,start\nnorth,-5,\nsouth,UTC,2024-01-01 12:00:36\n"
    )

    days = find("scoring.min_count=2").presence("day").fillna(-1)

    assert days.drop(columns="class").to_numpy().tolist() == [
        ["north", "2024-01-01T00:00:00+00:00", 0.016667, 1, 0],
        ["north", "2024-01-02T00:00:00+00:00", 0.016667, 2, 1],
        ["north", "2024-01-03T00:00:00+00:00", 0, -1, -1],
        ["north", "2024-01-04T00:00:00+00:00", 0.01, 0, 0],
        ["south", "2024-01-01T00:00:00+00:00", 0.01, 1, 0],
    ]


def test_the_chosen_channel_is_the_one_scored(find, audio):
    left, right = (soundfile.read(write_sound(audio / "a.wav", 20, [at]))[0] for at in (1, 13))
    soundfile.write(audio / "a.wav", np.column_stack([left, right]), 250)
    assert spans(find()) == [["a.wav", 0, 4]]
    assert spans(find("data.channel=2")) == [["a.wav", 12, 16]]


def test_a_new_threshold_reads_no_audio_and_leaves_no_stale_table(find, audio, monkeypatch):
    write_sound(audio / "a.wav", 20, [5])
    assert spans(find()) == [["a.wav", 4, 8]]
    monkeypatch.delattr(scorer, "read_header")

    folder = find("threshold.call=0", "formats=raven")

    assert spans(folder) == [["a.wav", 0, 12], ["a.wav", 12, 20]]
    assert not {"a.txt", "scores.parquet"} & {path.name for path in contents(folder.url)}


def test_other_results_are_never_replaced(find, audio, tmp_path):
    write_sound(audio / "a.wav", 8, [5])
    before = contents(find().url)
    with pytest.raises(UserError, match="another model"):
        find(model=loudness_bundle(tmp_path / "other", hop_s=2))
    with pytest.raises(UserError, match="would leave out"):
        find(audio=write_sound(tmp_path / "elsewhere.wav", 8))
    with pytest.raises(UserError, match="holds other files"):
        find(out="audio")
    with Lease(str(tmp_path / "out" / ".work")), pytest.raises(UserError, match="Another run"):
        find()
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("treshold=0.5", "Did you mean 'threshold'"),
        ("threshold=50", "threshold"),
        ("threshold.cal=0.5", "Did you mean 'call'"),
        ("data.label=x", "no part in prediction"),
        ("missing.wav", "no file or folder"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(find, audio, tmp_path, argument, message):
    write_sound(audio / "a.wav", 8)
    with pytest.raises(UserError, match=message):
        find(argument)
    assert not (tmp_path / "out").exists()


def test_audio_and_results_may_be_at_a_url(model, audio, tmp_path):
    memory = fsspec.filesystem("memory")
    memory.put_file(write_sound(audio / "a.wav", 20, [5]), f"{tmp_path}/audio/a.wav")
    folder = predict(model, f"memory://{tmp_path}/audio", out=f"memory://{tmp_path}/out", trust=True)
    assert spans(folder) == [["a.wav", 4, 8]]
    assert len(folder.scores) == 5
    both = predict(model, f"memory://{tmp_path}/audio", audio, out=tmp_path / "both", trust=True)
    assert len(both.detections) == len(list(tmp_path.glob("both/raven/**/a.Table.1.selections.txt"))) == 2


@pytest.mark.slow
def test_a_model_an_archive_and_its_results_may_be_in_s3(s3, model, audio):  # noqa: F811
    store = fsspec.filesystem("s3")
    write_sound(audio / "reef" / "20240101_000000.flac", 20, [5])
    (audio / "reef" / "20240101_010000.wav").write_bytes(b"RIFF")
    for local in (audio, model):
        store.put(str(local), f"whales/detect/{local.name}", recursive=True)
    for threshold, found in ((0.5, [[4, 8]]), (0, [[0, 12], [12, 20]])):
        arguments = "s3://whales/detect/model", "s3://whales/detect/audio", f"threshold={threshold}"
        folder = predict(*arguments, out="s3://whales/detect/out", trust=True)
        assert spans(folder) == [["reef/20240101_000000.flac", *span] for span in found]
    assert folder.recordings["problem"].notna().tolist() == [False, True]
    assert len(folder.scores) == 5


def test_the_job_scores_a_local_file_without_ray_mlflow_or_timm(model, audio, tmp_path):
    arguments = [model, write_sound(audio / "a.wav", 20, [5]), "--trust", "--out", tmp_path / "out"]
    job = [sys.executable, "-X", "importtime", REPOSITORY / "jobs" / "predict.py", *arguments]
    ran = subprocess.run(job, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert imported & {"torch", "ray", "mlflow", "timm", "sklearn"} == {"torch"}
    assert len(pd.read_csv(tmp_path / "out" / "detections.csv")) == 1


@pytest.mark.slow
@pytest.mark.parametrize("on_ray", ["false", "true"])
def test_a_killed_prediction_resumes_to_the_same_files(find, model, audio, tmp_path, on_ray):
    for day in range(1, 29):
        for hour in range(0, 24, 3):
            write_sound(audio / f"202402{day:02}_{hour:02}0000.wav", 3600, [day, 100 * hour + 50], seed=day)
    out = tmp_path / "killed"
    command, saved = (
        [*COMMAND, "predict", model, audio, f"cluster.ray={on_ray}", "--trust", "--out", out],
        out / ".work",
    )
    with subprocess.Popen(command) as process:
        while len(list(saved.glob("scores/*.safetensors"))) < 40 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    time.sleep(3)  # Ray's workers end when they notice.
    finished = {path: path.stat().st_mtime_ns for path in saved.glob("scores/*.safetensors")}
    assert 40 <= len(finished) < 224

    again = subprocess.run(command, capture_output=True, text=True, check=True)

    assert f"224, of which {len(finished)} are scored already" in again.stderr
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    assert contents(out) == contents(find().url)
