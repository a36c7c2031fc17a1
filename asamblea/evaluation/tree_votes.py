"""Reads a tree's vote off its scores, so that whoever needs both walks the tree once."""

import numpy as np

from ..engine import Node, chain, leaf_votes, link
from ..ensemble import Member

_ARGMAX = link("argmax")


def vote_beside_scores(member: Member) -> Node:
    """The member's vote, in the form that costs least where its scores are computed anyway."""
    return chain(member.scores, _ARGMAX) if _is_argmax(member.vote, member.scores) else member.vote


def _is_argmax(vote: Node, scores: Node) -> bool:
    if vote.kind == scores.kind == "chain" and vote.children and scores.children:
        ours, theirs = ([step.digest for step in node.children[:-1]] for node in (vote, scores))
        return ours == theirs and _is_argmax(vote.children[-1], scores.children[-1])
    if not vote.kind == scores.kind == "trees":
        return False
    alone = scores.arrays["outputs"].tolist() == [0] and not scores.arrays["base"].any()
    return (
        alone
        and len(scores.arrays["base"]) == scores.arrays["values"].shape[1] > 1
        and all(
            vote.arrays[name] is array or np.array_equal(vote.arrays[name], array)
            for name, array in leaf_votes(scores).arrays.items()
        )
    )
