"""Runs a module as `python -m` does, and prints the CPU time of each longest step of its loop.

Usage: timing_steps.py -m MODULE ARGUMENT...

It counts all threads, since one that holds the interpreter holds up the loop. Timing starts at
SIGUSR1, so that start-up and the warm-up are left out.
"""

import functools
import math
import runpy
import signal
import sys
import time

import trio


class LongestStep(trio.abc.Instrument):
    began, longest = 0.0, math.inf

    def before_task_step(self, task):
        self.began = time.process_time()

    def after_task_step(self, task):
        if (seconds := time.process_time() - self.began) > self.longest:
            self.longest = seconds
            print(f"longest step: {seconds * 1000:.3f} ms in {task.name}", flush=True)


steps = LongestStep()
signal.signal(signal.SIGUSR1, lambda *_: setattr(steps, "longest", 0.0))
trio.run = functools.partial(trio.run, instruments=[steps])
del sys.argv[:2]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
