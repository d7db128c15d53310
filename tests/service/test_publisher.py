"""The publisher's rounds, with rows arriving at a chosen moment."""

from itertools import islice
from unittest.mock import Mock

from streamblr import Monitor
from streamblr.config.job import JobConfig
from streamblr.service.plan import broker_of
from streamblr.service.publisher import Publisher, _Sent
from streamblr.service.store import Store


def test_a_row_that_arrives_while_a_forecast_is_sent_goes_out_once(tmp_path):
    monitor, config = Monitor("y"), JobConfig(name="a", publish="mqtt://127.0.0.1/out")
    first, second = monitor.step({"y": 1}), monitor.step({"y": 2})
    status = Mock(config=config, records={None: first}, touched={}, listed_keys=())
    status.broker = broker_of(config)

    def describe(*_):
        status.records[None] = second
        return [{"events": [], "state": "ok", "muted_until": None}]

    publisher = Publisher(status.broker, Store.peek(tmp_path), Mock(describe=describe), Mock())
    publisher._send, publisher._sent = Mock(), {status: _Sent()}
    list(islice(publisher._forecasts(), 6))
    assert [call.args[1]["y"] for call in publisher._send.call_args_list] == [1, 2]
