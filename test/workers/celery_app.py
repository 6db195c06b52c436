"""A Celery application whose tasks sleep, for tests that need real workers.

    celery_app.py worker [celery's worker options]
    celery_app.py send COUNT SECONDS [--queue Q] [--priority P] [--countdown S] [--first N]
    celery_app.py play AT:SECONDS...    (see timed.py)

BROKER_URL is required. CELERY_SETTINGS is a JSON object of Celery settings, such as
{"task_acks_late": true, "worker_prefetch_multiplier": 1}. The default queue is "gpu".
READY_DELAY is the seconds that a worker waits between its first heartbeat and taking tasks.
It then creates READY_FILE, if that is set. WARM_UP is the seconds that each of the pool's processes takes
to start, as it would to load a model.

Tasks are numbered from --first. Each pushes its number to the lists "test:started" and "test:done"
in the broker, or in the Redis at RECORD_URL, so a lost or repeated task shows. A task of negative
SECONDS runs until something is pushed to "test:release".
"""

import argparse
import json
import os
import pathlib
import sys
import time

import celery
import celery.signals
import redis

import timed

app = celery.Celery("inferscale", broker=os.environ["BROKER_URL"])
app.conf.update(task_default_queue="gpu", task_ignore_result=True)
app.conf.update(json.loads(os.environ.get("CELERY_SETTINGS", "{}")))


@celery.signals.worker_ready.connect
def delay_first_task(**_):
    time.sleep(float(os.environ.get("READY_DELAY", "0")))
    if "READY_FILE" in os.environ:
        pathlib.Path(os.environ["READY_FILE"]).touch()


@celery.signals.worker_process_init.connect
def warm_up(**_):
    time.sleep(float(os.environ.get("WARM_UP", "0")))


@app.task(name="work")
def work(number, seconds):
    with redis.Redis.from_url(os.environ.get("RECORD_URL", os.environ["BROKER_URL"])) as client:
        client.rpush("test:started", number)
        if seconds < 0:
            client.blpop("test:release")
        else:
            time.sleep(seconds)
        client.rpush("test:done", number)


timed_task = app.task(timed.run, name="timed")


def send(arguments):
    parser = argparse.ArgumentParser()
    parser.add_argument("count", type=int)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--queue")
    parser.add_argument("--priority", type=int)
    parser.add_argument("--countdown", type=float)
    parser.add_argument("--first", type=int, default=0)
    options = parser.parse_args(arguments)
    for number in range(options.first, options.first + options.count):
        work.apply_async(
            (number, options.seconds), queue=options.queue, priority=options.priority, countdown=options.countdown
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["send"]:
        send(sys.argv[2:])
    elif sys.argv[1:2] == ["play"]:
        timed.play(sys.argv[2:], timed_task.delay)
    else:
        app.worker_main(sys.argv[1:])
