import os
import signal
import threading
import time


def ctrl_c_delay(call, after=0.1):
    """Presses Ctrl-C during the call, and returns the seconds until KeyboardInterrupt."""
    pressed = []

    def press():
        pressed.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(after, press).start()
    try:
        call()
    except KeyboardInterrupt:
        return time.perf_counter() - pressed[0]
    raise AssertionError("the call ended by itself")
