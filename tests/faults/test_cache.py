import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from soundfold import storage
from soundfold.features import cache

SHARD_BYTES = 1000
HOLD = "import sys; from soundfold.features import cache; cache.local_copy(sys.argv[1]); print(flush=True); input()"


@pytest.fixture
def shards(s3, tmp_path, monkeypatch):
    """Five shards, and a cache with room for three."""
    monkeypatch.setenv("SOUNDFOLD_CACHE", str(tmp_path))
    monkeypatch.setenv("SOUNDFOLD_CACHE_GB", str(3.5 * SHARD_BYTES / 1e9))
    urls = [f"s3://whales/shards/{number}.f16" for number in range(5)]
    for number, url in enumerate(urls):
        storage.write(url, str(number) * SHARD_BYTES)
    s3.link.requests.clear()
    return urls


def use(*urls):
    for url in urls:
        cache.local_copy(url)
        cache.release()


def held(tmp_path):
    return sorted(int(path.read_text()[0]) for path in (tmp_path / "shards").glob("*.shard"))


def test_many_users_of_a_shard_fetch_it_once(s3, shards):
    with ThreadPoolExecutor(8) as pool:
        (copy,) = set(pool.map(cache.local_copy, [shards[1]] * 8))
    assert copy.read_text() == "1" * SHARD_BYTES
    assert sum(line.startswith("GET /whales/shards/1.f16") for line in s3.link.requests) == 1


def test_the_copy_that_was_used_longest_ago_makes_room(shards, tmp_path):
    use(shards[0], shards[1], shards[2], shards[0], shards[3])
    assert held(tmp_path) == [0, 2, 3]


def test_a_copy_stays_while_another_process_uses_it_and_not_after_that_is_killed(shards, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, shards[0]], **pipes) as other:
        other.stdout.readline()
        use(*shards[1:])
        assert held(tmp_path) == [0, 3, 4]
        other.kill()
    use(shards[1])
    assert held(tmp_path) == [1, 3, 4]


def test_trials_that_need_more_than_the_limit_are_told_the_mend(shards, tmp_path):
    for url in shards[:3]:
        cache.local_copy(url)
    with pytest.raises(storage.StorageError, match="Raise SOUNDFOLD_CACHE_GB"):
        cache.local_copy(shards[3])
    assert held(tmp_path) == [0, 1, 2]


def test_a_download_that_was_cut_short_is_never_used_and_is_cleared(shards, tmp_path):
    copy = cache.local_copy(shards[0])
    cache.release()
    copy.rename(partial := copy.with_name(f".{copy.name}.0123abcd.partial"))
    partial.write_text("half")
    assert cache.local_copy(shards[0]).read_text() == "0" * SHARD_BYTES
    assert not partial.exists()
