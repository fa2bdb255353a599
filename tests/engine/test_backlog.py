from soundfold.engine.backlog import Backlog
from soundfold.engine.outcomes import Outcome

LOST, CROWDED = Outcome("lost", "The node died."), Outcome("crowded", "MemoryError")


def backlog(*work, retries=2):
    made = Backlog(retries)
    made.add(dict(enumerate(work)))
    return made


def test_the_longest_trials_start_first_and_no_more_than_fit():
    trials = backlog(1, 5, 3, 4)
    assert [trials.start(at_once=2) for _ in range(3)] == [1, 3, None]
    assert trials.end(3, Outcome("done")) == ""
    assert [trials.start(at_once=9) for _ in range(3)] == [2, 0, None]


def test_a_lost_trial_is_next_and_one_short_of_memory_is_last():
    trials = backlog(4, 3, 2)
    assert [trials.start(2), trials.start(2)] == [0, 1]
    assert [trials.end(0, CROWDED), trials.end(1, LOST)] == [None, None]
    assert [trials.start(3) for _ in range(3)] == [1, 2, 0]


def test_a_trial_is_given_up_after_its_retries():
    trials = backlog(1)
    errors = [trials.end(trials.start(1), LOST) for _ in range(3)]
    assert errors[:2] == [None, None]
    assert "The node died." in errors[2]
    assert "3 attempt(s)" in errors[2]
    assert not trials


def test_a_trial_survives_any_number_of_preemptions_while_it_gets_further():
    trials = backlog(1)
    for epoch in range(1, 20):
        trials.progressed(trials.start(1), epoch)
        assert trials.end(0, LOST) is None


def test_an_error_of_the_trial_itself_is_not_retried():
    trials = backlog(1)
    assert trials.end(trials.start(1), Outcome("failed", "A bug.")) == "A bug."
