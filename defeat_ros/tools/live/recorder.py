"""Recording what a perception node publishes."""

from __future__ import annotations

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rclpy.node import Node

from defeat_ros.errors import OutputError
from defeat_ros.messages.outputs import TOPICS
from defeat_ros.messages.store import TF, Message, deserialise, stamp_of
from defeat_ros.nodes.transport import LATCHED, listen
from defeat_ros.recordings.bag import write_bag


@contextlib.contextmanager
def recorder(node: Node, path: Path) -> Iterator[Counter[str]]:
    """Records our topics in `node`'s namespace, each message at its stamp, while `node` spins. Gives their counts."""
    if path.exists():
        raise OutputError(f"{path} exists: name a new folder to record into")
    counts, static = Counter[str](), list[Message]()

    def on_message(topic: str, kind: str, data: bytes) -> None:
        message = deserialise(data, kind)
        if topic == "/tf_static":
            static.append(message)  # Its stamp may be of any time, so it is written with the next message.
        elif stamped := message.transforms if kind == TF else [message]:
            while static:
                write("/tf_static", stamp_of(stamped[0]), static.pop(0))
            write(topic, stamp_of(stamped[0]), message)
            counts[topic] += 1

    with write_bag(path) as write:
        for name, kind in {"/tf_static": TF, **{name: topic.kind for name, topic in TOPICS.items()}}.items():
            topic = node.resolve_topic_name(name)
            listen(
                node, topic, kind, functools.partial(on_message, topic, kind), LATCHED if name == "/tf_static" else 20
            )
        yield counts
