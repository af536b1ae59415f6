"""A frozen language model that reads many prompts and their answers in one pass.

The texts are merged into a tree of tokens, and each token attends to its ancestors alone. A shared
prefix is therefore computed once, and every state equals that of its text read by itself.
"""

import dataclasses
from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

Continuation = tuple[str, str]
"""A prompt, and the answer that is scored after it."""


@dataclasses.dataclass(frozen=True)
class Reading:
    """The backbone's view of some answers. A site is a prefix that an answer token follows."""

    states: Tensor  # (nodes, width): final state of each token in the tree
    visible: Tensor  # (sites, nodes): the tokens of each site's prefix
    last: Tensor  # (sites,): the node that ends the prefix
    logits: Tensor  # (sites, vocabulary): the backbone's own prediction
    site: Tensor  # (answer tokens,): where each is predicted
    token: Tensor  # (answer tokens,): its id
    answer: Tensor  # (answer tokens,): the answer that it belongs to

    def token_log_probabilities(self, logits: Tensor) -> Tensor:
        return logits.log_softmax(-1)[self.site, self.token]

    def scores(self, logits: Tensor) -> Tensor:
        """Each answer's summed log-probability, not normalised by length."""
        return self.answer.bincount(self.token_log_probabilities(logits))

    def answer_means(self, per_site: Tensor) -> Tensor:
        return self.answer.bincount(per_site[self.site]) / self.answer.bincount()


class Backbone:
    """A causal model whose logits are its final states times its output embeddings."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
        model = AutoModelForCausalLM.from_pretrained(name, revision=revision, dtype=torch.float32)
        self._body = model.eval().requires_grad_(False).base_model
        # Centring shifts all of a site's logits alike, so probabilities stay the backbone's.
        embeddings: Tensor = model.get_output_embeddings().weight
        self.embeddings = embeddings - embeddings.mean(0)

    def embed(self, text: str) -> Tensor:
        """The unit-length mean of the text's token embeddings."""
        return torch.nn.functional.normalize(self.embeddings[self._encode(text)].mean(0), dim=0)

    def read(self, *groups: Sequence[Continuation]) -> list[Reading]:
        """One reading for each group, all from a single forward pass."""
        tree = _TokenTree()
        targets = [self._plant(group, tree) for group in groups]
        visible = tree.ancestry()
        mask = torch.zeros(visible.shape).masked_fill(~visible, torch.finfo(torch.float32).min)
        states = self._body(
            input_ids=torch.tensor([[token for _, token in tree.nodes]]),
            position_ids=visible.sum(1)[None] - 1,
            attention_mask=mask[None, None],
            use_cache=False,
        ).last_hidden_state[0]
        readings = []
        for node, token, answer in targets:
            last, site = node.unique(return_inverse=True)
            logits = states[last] @ self.embeddings.T
            readings.append(Reading(states, visible[last], last, logits, site, token, answer))
        return readings

    def _plant(self, group: Sequence[Continuation], tree: "_TokenTree") -> Tensor:
        """Add the texts; return each answer token's preceding node, its id and its answer."""
        targets = []
        for index, (prompt, answer) in enumerate(group):
            before, after = self._encode(prompt), self._encode(answer)
            preceding = tree.add(before + after[:-1])[len(before) - 1 :]
            targets += [(n, token, index) for n, token in zip(preceding, after, strict=True)]
        return torch.tensor(targets).T

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))


class _TokenTree:
    def __init__(self) -> None:
        self.nodes: dict[tuple[int | None, int], int] = {}  # (parent, token) to node

    def add(self, tokens: list[int]) -> list[int]:
        path: list[int] = []
        for token in tokens:
            path.append(self.nodes.setdefault((path[-1] if path else None, token), len(self.nodes)))
        return path

    def ancestry(self) -> Tensor:
        """Row i marks node i and its ancestors."""
        visible = torch.eye(len(self.nodes), dtype=torch.bool)
        for (parent, _), node in self.nodes.items():
            if parent is not None:
                visible[node] |= visible[parent]
        return visible
