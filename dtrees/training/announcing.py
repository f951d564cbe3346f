"""Say why a first fit is slow."""

import functools
from contextlib import AbstractContextManager

from dtrees.kernels.numba_internals import on_compiling
from dtrees.runtime.runner import Runner
from dtrees.tree.grow.depth_first import grower_is_compiled


def announcing_compilation(runner: Runner) -> AbstractContextManager[object]:
    message = "compiling its kernels, which can take 20 s, once for each kind of model"
    announce = functools.partial(runner.progress.say, message)
    if runner is not runner.local and not runner.gather([(grower_is_compiled,)])[0]:
        announce()
    return on_compiling(announce)
