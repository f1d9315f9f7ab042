"""The number of threads, which threadpoolctl can limit."""

import threadpoolctl

from conjgrad._base.arguments import count
from conjgrad._base.extension import core

_MOST = 2**16


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "conjgrad"
    filename_prefixes, check_symbols = ("_cpu.",), ("PyInit__cpu",)

    def get_num_threads(self) -> int:
        return core.default_threads()

    def set_num_threads(self, num_threads: int) -> None:
        core.limit_default_threads(num_threads)

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Controller)


def thread_count(threads: object) -> int:
    return (
        core.default_threads()
        if threads is None
        else min(count(threads, "threads", least=1), _MOST)
    )
