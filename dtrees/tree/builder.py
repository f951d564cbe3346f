"""The tree builder: all that a worker needs, besides rows, to grow any tree of a forest."""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dtrees.kernels import Array, named_key
from dtrees.tree.bag import ALL_ROWS, SAMPLE, Sampling, draw_bag, fold_key
from dtrees.tree.block import Block
from dtrees.tree.draft import Draft
from dtrees.tree.grow.assembling import assemble
from dtrees.tree.grow.cart_rule import CartRule
from dtrees.tree.grow.depth_first import Branch
from dtrees.tree.grow.on_threads import grow_on_threads
from dtrees.tree.grow.sampled_top import SampledRule, grow_top, sampled_rows
from dtrees.tree.grow.sorting import samples_by_node
from dtrees.tree.grow.summed import Scratch
from dtrees.tree.grow.top import TopRule
from dtrees.tree.layout import Layout
from dtrees.tree.predict.traverse import route
from dtrees.tree.predict.walk import Predictor
from dtrees.tree.prune import best_first, prune
from dtrees.tree.refit import Refit
from dtrees.tree.rules import UNLIMITED, Rules, TreePlan
from dtrees.tree.split.criteria import count_pure
from dtrees.tree.split.levels import gather_ranked, level_sums, rank_levels, weights_in
from dtrees.tree.trees import Trees, finish
from dtrees.tree.weakest_link import weakest_links

# Raised whenever the same seed and rows would give other bags, or other trees from the same bags.
BAG_VERSION = 1
KERNEL_VERSION = 2
_MOST_CODES_TO_COPY = 2**26  # for speed alone, as `sizing.py` counts no room for more


@dataclass(frozen=True)
class Builder:
    seed: int
    layout: Layout
    sampling: Sampling
    rules: Rules
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    balances_each_bag: bool = False
    ccp_alpha: float = 0.0
    keeps_gains: bool = False
    refit: Refit | None = None
    threads_per_tree: int = 1
    most_exact_rows: int = UNLIMITED  # a node that seems to have more is split from a sample

    def build_many(self, block: Block, indices: Iterable[int]) -> Trees:
        trees = [self.build(block, index) for index in indices]
        return Trees.join(trees) if trees[1:] else trees[0]

    def build(self, block: Block, index: int) -> Trees:
        """Tree number `index`, from the rows of this block."""
        for attempt in itertools.count():
            bag_key = self.bag_key(index, attempt)
            samples = self.draw(block, bag_key)
            if len(samples):
                break
        sums = self.sum_levels(block, samples)
        plan = self.plan(index, bag_key, len(samples), sums)
        branches, top = {0: Branch(_balanced(samples, plan), plan.root_key)}, None
        del samples
        if plan.most_exact_rows != UNLIMITED:
            top, branches = self._grow_top(block, plan, branches[0].samples)
        drafts = {node: self._grow_here(block, plan, branches.pop(node)) for node in [*branches]}
        draft = drafts.pop(0) if top is None else assemble(top, drafts, count_pure(self.rules))
        tree = self.finish(draft, plan, range(block.first_row, block.first_row + len(block)))
        del draft
        return self.fill_leaves(tree, [self.tally([block], tree)]) if self.refit else tree

    def _grow_top(
        self, block: Block, plan: TreePlan, samples: Array
    ) -> tuple[Draft, dict[int, Branch]]:
        """The splits that come from a sample, and the branch at each of their leaves."""
        rule = SampledRule(
            plan, Scratch.allocate(self.layout, self.rules, block.codes.dtype), UNLIMITED
        )
        among = sampled_rows(block, plan)
        sample = self.draw_again(block, plan, np.empty(len(among) + 1, SAMPLE), among)
        grower = grow_top(rule, len(samples), block.codes, sample)
        slots = route(rule.router(grower, [one.node for one in rule.small]), block.codes, samples)
        pairs = zip(rule.small, samples_by_node(samples, slots, len(rule.small)), strict=True)
        return rule.top(grower), {one.node: Branch(own, one.key, one.depth) for one, own in pairs}

    def _grow_here(self, block: Block, plan: TreePlan, root: Branch) -> Draft:
        """A branch's rows are copied together if their levels need ranks, or they lie far apart."""
        codes = block.codes
        is_worth_a_copy = root.depth and len(root.samples) * codes.shape[1] <= _MOST_CODES_TO_COPY
        if len(self.layout.category_columns) or is_worth_a_copy:
            codes = gather_ranked(codes, root.samples, self.layout, plan.ranks)
        return self.grow(codes, root, plan.rules.on(block.targets))

    def draw(
        self, block: Block, key: int, buffer: Array | None = None, among: Array = ALL_ROWS
    ) -> Array:
        """The samples of a bag, as from `draw_bag`, with the targets that the splits follow."""
        draw = self.refit.samples if self.refit else draw_bag
        return draw(block, self.sampling, key, buffer, among)

    def sum_levels(self, block: Block, samples: Array) -> Array:
        return level_sums(block.codes, samples, self.layout, self.rules.on(block.targets))

    def tally(self, blocks: list[Block], tree: Trees) -> Any:
        """What these blocks add to the leaves of a tree that is refitted."""
        assert self.refit is not None
        return self.refit.tally(Predictor(tree, self.layout), blocks, self.sampling)

    def fill_leaves(self, tree: Trees, tallies: list[Any]) -> Trees:
        assert self.refit is not None
        return self.refit.filled(tree, tallies, self.sampling.unit)

    def grow(self, codes: Array, root: Branch, rules: Rules) -> Draft:
        """The subtree of a node whose rows are all here."""
        return grow_on_threads(codes, root, self.layout, rules, self.threads_per_tree)

    def top_rules(self, code_type: np.dtype, most_rows: int) -> Callable[[TreePlan], TopRule]:
        """A factory of each tree's split rule for nodes of over `most_rows`, which span blocks."""
        scratch = Scratch.allocate(self.layout, self.rules, code_type)
        most_rows = max(most_rows, self.rules.compact_rows)  # only the grower searches those

        def rule_for(plan: TreePlan) -> TopRule:
            kind = CartRule if plan.most_exact_rows == UNLIMITED else SampledRule
            return kind(plan, scratch, most_rows)

        return rule_for

    def bag_key(self, index: int, attempt: int) -> int:
        """The key of a tree's bag. An empty bag is drawn again with the next attempt.

        With folds, tree 0 has all rows, and each later tree leaves out one fold.
        """
        if self.sampling.n_folds:
            return fold_key(named_key(self.seed, "folds"), -1 if attempt else index - 1)
        if self.refit and self.refit.trees_per_bag == 2:
            return named_key(self.seed, "pair", index // 2, attempt) & ~1 | index % 2
        return named_key(self.seed, "bag", index, attempt)

    def plan(self, index: int, bag_key: int, n_rows: int, sums: Array) -> TreePlan:
        """A tree's plan, from the row count and the `level_sums` of its whole bag."""
        factors = np.empty(0)
        if self.balances_each_bag:
            factors = sums[0][sums[0] > 0].min() / np.maximum(sums[0], 1)
            sums = np.ceil(sums * factors).astype(np.int64)
        weight = int(weights_in(sums[0], self.rules))
        rules = self.rules._replace(
            min_gain=self.min_impurity_decrease * self._scale * self._scale * weight
        )
        share = self.min_weight_fraction_leaf
        if self.refit:  # the samples' weights are then stand-ins too, so count rows
            least_rows = max(rules.min_leaf_rows, math.ceil(share * n_rows))
            rules = rules._replace(min_leaf_rows=least_rows)
        else:
            rules = rules._replace(min_leaf_weight=max(1, math.ceil(share * weight)))
        ranks = rank_levels(sums, n_rows, self.layout, rules)
        most_exact_rows = self.most_exact_rows if n_rows > self.most_exact_rows else UNLIMITED
        root_key = named_key(self.seed, "root", index)
        return TreePlan(root_key, bag_key, rules, ranks, factors, most_exact_rows)

    def draw_again(
        self, block: Block, plan: TreePlan, buffer: Array, among: Array = ALL_ROWS
    ) -> Array:
        """A block's share of a planned tree's samples."""
        return _balanced(self.draw(block, plan.bag_key, buffer, among), plan)

    def finish(self, draft: Draft, plan: TreePlan, rows: range) -> Trees:
        """Prune a draft as the parameters ask, and turn it into a finished tree."""
        rules = plan.rules
        if rules.max_leaves != UNLIMITED:
            draft = prune(draft, best_first(draft, rules.max_leaves), count_pure(rules))
        unit_gain = self._scale * self._scale * draft.weights[0]
        if self.ccp_alpha:
            alphas = weakest_links(draft.nodes, draft.gains / unit_gain).alphas
            draft = prune(draft, alphas > self.ccp_alpha, count_pure(rules))
        if self.refit:
            draft = draft._replace(gains=self.refit.credited(draft))
        bag = plan.bag_key, rows.start, rows.stop
        tree = finish(draft, rules, self.sampling.unit, len(self.layout.n_codes), plan.ranks, bag)
        return tree._replace(notes=draft.gains[:, None] / unit_gain) if self.keeps_gains else tree

    @property
    def _scale(self) -> float:
        """The factor between a target and the integer that a gain is computed from."""
        return self.rules.scale * (self.refit.gain_scale if self.refit else 1.0)


def _balanced(samples: Array, plan: TreePlan) -> Array:
    if len(plan.class_factors):
        factors = plan.class_factors[samples["target"].astype(np.intp)]
        samples["weight"] = np.ceil(samples["weight"] * factors)
    return samples
