"""Tasks and model builders that fail, in a module that a spawned worker can import."""

import os
import signal
import time


def raise_error(*arguments):
    raise ValueError("injected failure")


def kill_worker(context):
    os.kill(os.getpid(), signal.SIGKILL)


def wait_past_timeout(*arguments):
    time.sleep(600)


def allocate_excess_memory(context):
    return bytearray(2**60)


def count_rows(context):
    return len(context.rows)
