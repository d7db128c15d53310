import json
import os

import pytest

from tests.support.servers import Receiver, Subscriber
from tests.support.service import SECRET


@pytest.fixture
def receiver():
    receiver = Receiver()
    yield receiver
    receiver.awake.set()
    receiver.shutdown()
    receiver.server_close()


@pytest.fixture
def subscriber(broker):
    broker.start()
    subscriber = Subscriber(broker)
    yield subscriber
    subscriber.client.disconnect()


@pytest.fixture
def config(tmp_path):
    def config(*watches, **top):
        def toml(value):
            if isinstance(value, dict):
                return (
                    "{" + ", ".join(f'"{key}" = {toml(item)}' for key, item in value.items()) + "}"
                )
            return json.dumps(value)

        def lines(table):
            return [f"{key} = {toml(value)}" for key, value in table.items()]

        tables = [line for watch in watches for line in ("[[watch]]", *lines(watch))]
        (tmp_path / "plant.toml").write_text("\n".join(lines(top) + tables))

    return config


@pytest.fixture
def serve(start, tmp_path):
    def serve(ready="subscribed", **variables):
        environment = os.environ | {"TOKEN": SECRET} | variables
        running = start(tmp_path / "plant.toml", command="serve", env=environment)
        running.says(ready)
        return running

    return serve
