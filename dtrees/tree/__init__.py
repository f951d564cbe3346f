"""Grow single trees on binned rows, and predict with them. Uses only NumPy and Numba."""

from dtrees.tree.bag import Sampling
from dtrees.tree.block import Block
from dtrees.tree.builder import BAG_VERSION, KERNEL_VERSION, Builder
from dtrees.tree.layout import Layout
from dtrees.tree.predict.traverse import add_outputs, find_leaves
from dtrees.tree.predict.walk import Predictor
from dtrees.tree.rules import UNLIMITED, Rules
from dtrees.tree.trees import NODES, Trees
