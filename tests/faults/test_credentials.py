import pytest

import soundfold
from soundfold import storage


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://AKIA1:se/cr+et@whales/library", "s3://***@whales/library"),
        ("sftp://ann:p@ss@host:22/data", "sftp://***@host:22/data"),
        ("https://ghp_token@host/data", "https://***@host/data"),
        ("https://host/a?sv=2024&sig=abc%3D&sp=r", "https://host/a?sv=2024&***&sp=r"),
        ("https://host/a?X-Amz-Credential=AKIA1&X-Amz-Signature=f00", "https://host/a?***&***"),
        ("postgresql://host/mlflow?password=hunter2", "postgresql://host/mlflow?***"),
    ],
)
def test_secrets_are_taken_out_of_urls(url, shown):
    assert storage.redacted(url) == shown


@pytest.mark.parametrize(
    "url",
    [
        "abfs://container@account.dfs.core.windows.net/library",
        "sftp://ann@host:22/data/site@2017",
        "http://host:9000/site@2017/a.wav?download=1",
        "s3://whales/12:30@reef/a.wav",
        "postgresql://mlflow@host:5432/mlflow",
    ],
)
def test_a_url_without_a_secret_is_left_alone(url):
    assert storage.absolute(url) == url


@pytest.mark.parametrize(
    ("arguments", "out"),
    [
        (["memory://ann:hunter2@whales/library"], None),
        (["demo", "data.root=memory://ann:hunter2@whales/library"], None),
        (["demo", "store=memory://ann:hunter2@whales/frames"], None),
        (["demo", "tracking.uri=http://ann:hunter2@127.0.0.1:1"], None),
        (["demo"], "memory://ann:hunter2@whales/run"),
    ],
)
def test_a_url_with_a_secret_is_refused_before_anything_is_written(tmp_path, capsys, arguments, out):
    with pytest.raises(soundfold.UserError, match=r"\*\*\*@.* in the environment") as refusal:
        soundfold.run(*arguments, out=out or tmp_path / "out")
    assert "hunter2" not in str(refusal.value) + "".join(capsys.readouterr())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("setting", ["store=frames", "tracking.uri=sqlite:///mlflow.db", None])
def test_nothing_lasting_may_be_kept_in_a_jobs_temporary_folder(tmp_path, monkeypatch, setting):
    folder = tmp_path / "session" / "runtime_resources" / "working_dir_files" / "_ray_pkg_1"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    with pytest.raises(soundfold.UserError, match="is in the job's temporary folder"):
        soundfold.run("demo", *filter(None, [setting]), out=tmp_path / "out" if setting else "out")
