from types import SimpleNamespace

from soundfold.commands.roll import Roll


def planned(url):
    return SimpleNamespace(trial=SimpleNamespace(files=SimpleNamespace(url=url)))


def urls(trials):
    return [one.trial.files.url for one in trials]


def roll(done, chains):
    """In each chain, a trial is asked for once the one before it has ended."""

    def follow(ended):
        moving = [chain for chain in chains if len(chain) > 1 and chain[0] in ended]
        for chain in moving:
            del chain[0]
        return [planned(chain[0]) for chain in moving]

    return Roll("/run", lambda twins: urls(twins)[0] in done, follow)


def test_a_trial_that_fills_two_places_is_run_once():
    wave, trials = [planned(url) for url in "abac"], roll("c", [])
    assert urls(trials.admit(wave)) == ["a", "b"]
    assert len(trials.twins(wave[0])) == 2
    assert (len(trials), trials.ended) == (3, {"c"})


def test_a_resumed_search_passes_over_what_is_done_and_goes_on_without_waiting_for_others():
    trials = roll("abd", [list("abcde"), list("xy")])
    x, c = trials.admit([planned("a"), planned("x")])
    assert urls([x, c]) == ["x", "c"]
    assert urls(trials.end(c)) == ["e"]
    assert urls(trials.end(x)) == ["y"]
