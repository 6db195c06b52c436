"""The Celery application of examples/learned-sizing.yaml, with the settings that examples/celery.yaml gives.

A job tells the desk (desk.py) when it starts and when it ends. With SLOW_IMPORT set, importing this module
is a job too, named after the pod. It stands for a model that loads before Celery has a handler for SIGTERM.
"""

import json
import os
import pathlib
import socket
import time
import urllib.request

import celery
import celery.signals

app = celery.Celery("tasks")
app.conf.update(task_acks_late=True, broker_transport_options={"visibility_timeout": 1200})


@celery.signals.worker_ready.connect
def pass_readiness_probe(**_):
    pathlib.Path("/tmp/ready").touch()


def tell_desk(path, job):
    body = json.dumps({"job": job, "pod": socket.gethostname()}).encode()
    urllib.request.urlopen("http://desk.default.svc" + path, body).close()


@app.task(name="render")
def render(job, seconds):
    """Runs for so many seconds or, with none, until the test releases it."""
    tell_desk("/start", job)
    if seconds:
        time.sleep(seconds)
    else:
        tell_desk("/await-release", job)
    tell_desk("/end", job)


if "SLOW_IMPORT" in os.environ:
    tell_desk("/start", socket.gethostname())
    tell_desk("/await-release", socket.gethostname())
