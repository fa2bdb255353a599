import pytest

from soundfold.engine.starting import start_ray
from soundfold.errors import UserError
from tests.cluster.services import free_ports


@pytest.mark.parametrize(
    ("address", "said"), [("127.0.0.1:{}", "No Ray head answers"), ("http://127.0.0.1:{}", "ray job submit")]
)
def test_an_address_where_no_head_listens_is_refused_at_once(monkeypatch, address, said):
    monkeypatch.setenv("RAY_ADDRESS", address.format(*free_ports(1)))
    with pytest.raises(UserError, match=said):
        start_ray()
