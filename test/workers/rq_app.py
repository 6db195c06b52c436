"""An RQ producer and worker for the queue "gpu" at BROKER_URL.

    rq_app.py worker HOSTNAME
    rq_app.py send COUNT [DELAY_SECONDS]
    rq_app.py play AT:SECONDS...    (see timed.py)

WORKER_CLASS is Worker, the default, or SimpleWorker. JOB_TIMEOUT is the seconds that a job of send may run,
or -1 for no limit.

Each job of send pushes to the list "test:started", then runs until something is pushed to "test:release".
"""

import datetime
import os
import sys

import redis
import rq

import timed

connection = redis.Redis.from_url(os.environ["BROKER_URL"])
queue = rq.Queue("gpu", connection=connection, default_timeout=os.environ.get("JOB_TIMEOUT"))


def work():
    connection.rpush("test:started", 1)
    connection.blpop("test:release")


def main(command, argument, delay=None):
    if command == "worker":
        worker = getattr(rq, os.environ.get("WORKER_CLASS", "Worker"))([queue], connection=connection)
        worker.hostname = argument
        worker.work()
        return
    for _ in range(int(argument)):
        if delay:
            queue.enqueue_in(datetime.timedelta(seconds=float(delay)), "rq_app.work")
        else:
            queue.enqueue("rq_app.work")


if __name__ == "__main__":
    if sys.argv[1] == "play":
        timed.play(sys.argv[2:], lambda *job: queue.enqueue(timed.run, *job))
    else:
        main(*sys.argv[1:])
