import os

from autoimb.runtime.threads import choose_thread_count


def test_thread_count_respects_cpu_affinity():
    original = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(original)})
    try:
        assert choose_thread_count(8) == 1
    finally:
        os.sched_setaffinity(0, original)
    assert choose_thread_count(2) == min(2, len(original))
