"""What the nodes last saw on their MIG GPUs. Nothing of it is stored: they tell each new server again."""

import logging
from collections import deque
from collections.abc import Iterator

from rota._api.records import MigGpu
from rota._executors.base import CardsSeen
from rota._model.cluster import ClusterSpec, NodeSpec
from rota._model.sightings import CardSeen, Holder
from rota._scheduler.events import SlicesBlocked

logger = logging.getLogger(__name__)


class NodeCards:
    """Call it from the controller's thread. Only `report` may be called from others."""

    def __init__(self) -> None:
        self._news: deque[CardsSeen] = deque()
        self._seen: dict[str, dict[int, CardSeen]] = {}
        self._nodes: dict[str, NodeSpec] = {}  # those with MIG GPUs

    def report(self, news: CardsSeen) -> None:
        self._news.append(news)

    @property
    def has_news(self) -> bool:
        return bool(self._news)

    def all_blocked(self, cluster: ClusterSpec) -> list[SlicesBlocked]:
        """For a new scheduler."""
        self._nodes = {node.name: node for node in cluster.nodes if node.mig}
        self.changes()
        return [each for node in self._nodes for each in self._blocked(node) if each.slices]

    def changes(self) -> list[SlicesBlocked]:
        events = []
        while self._news:
            news = self._news.popleft()
            before, earlier = set(self._blocked(news.node)), self._seen.get(news.node, {})
            self._seen[news.node] = {card.gpu: card for card in news.cards}
            events += [each for each in self._blocked(news.node) if each not in before]
            for card in news.cards:
                if (trouble := _trouble(card)) != _trouble(earlier.get(card.gpu, CardSeen(card.gpu))):
                    text = trouble or "It is well again."
                    logger.warning("GPU %d of %s: %s", card.gpu, news.node, text, extra={"node": news.node})
        return events

    def records(self, node: NodeSpec) -> Iterator[MigGpu]:
        if model := node.geometry:
            for card in self._cards(node):
                yield MigGpu(card.gpu, model.name, model.slices, model.memory_gb, card.instances, card.problem or None)

    def _cards(self, node: NodeSpec) -> Iterator[CardSeen]:
        seen = self._seen.get(node.name, {})
        return (seen.get(gpu, CardSeen(gpu)) for gpu in node.mig)

    def _blocked(self, name: str) -> Iterator[SlicesBlocked]:
        if (node := self._nodes.get(name)) and node.geometry:
            for card in self._cards(node):
                taken = {number for each in card.instances if each.holder is not Holder.JOB for number in each.slices}
                slices = (number for number in range(node.geometry.slices) if card.problem or number in taken)
                yield SlicesBlocked(name, card.gpu, tuple(slices))


def _trouble(card: CardSeen) -> str:
    stuck = [each.uuid for each in card.instances if each.holder is Holder.SET_ASIDE]
    return card.problem or " ".join(f"{uuid} could not be removed, so its slices are set aside." for uuid in stuck)
