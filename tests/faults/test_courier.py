"""How updates fare when MLflow fails. tests/cluster/test_two_nodes.py cuts a real server off."""

import threading

import pytest

from soundfold.tracking import courier
from soundfold.tracking.courier import Courier
from soundfold.tracking.tree import Node, Update
from tests.cluster.services import wait_for


class FlakyTree:
    def __init__(self):
        self.written, self.refused, self.attempts = [], set(), 0
        self.answering = threading.Event()
        self.answering.set()

    def write(self, update):
        self.attempts += 1
        self.answering.wait()
        if update.node.key in self.refused:
            raise ConnectionError(update.node.key)
        self.written.append((update.node.key, update.status))

    def abandon(self):
        pass


def update(key, status="RUNNING"):
    return Update(Node(key, key, None), status)


@pytest.fixture
def tree(monkeypatch):
    monkeypatch.setattr(courier, "FIRST_PAUSE_S", 0.01)
    return FlakyTree()


def test_after_an_outage_the_latest_update_of_each_run_arrives_once(tree):
    tree.refused, carrier = {"a", "b"}, Courier(lambda: tree)
    for one in (update("a"), update("b"), update("a", "FINISHED")):
        carrier.send(one)
    tried = tree.attempts
    wait_for(lambda: tree.attempts > tried + 1, "two more attempts")
    tree.refused = set()
    assert carrier.close() is None
    assert sorted(tree.written) == [("a", "FINISHED"), ("b", "RUNNING")]


def test_an_update_that_is_always_refused_holds_up_no_other(tree):
    tree.refused, carrier = {"a"}, Courier(lambda: tree)
    for key in "abc":
        carrier.send(update(key))
    assert str(carrier.close()) == "a"
    assert [key for key, _ in tree.written] == ["b", "c"]


def test_a_server_that_hangs_does_not_keep_the_run_from_ending(tree, monkeypatch):
    monkeypatch.setattr(courier, "STALLED_S", 0.2)
    tree.answering.clear()
    carrier = Courier(lambda: tree)
    carrier.send(update("a"))
    assert isinstance(carrier.close(), TimeoutError)
    tree.answering.set()
