"""Sends the tests' jobs through Celery, and keeps the workers' own record of them, outside any broker.

Each request is a POST of a JSON object.

    /send {broker, job, seconds}    from a test
    /release {job}                  from a test: a job with no length may now end
    /attempts {job}                 from a test: returns its starts, oldest first, each with its end if it had one
    /start {job, pod}               from a worker
    /await-release {job, pod}       from a worker: returns when the job may end
    /end {job, pod}                 from a worker
"""

import collections
import datetime
import http.server
import json
import threading

import tasks

lock = threading.Lock()
attempts = collections.defaultdict(list)
releases = collections.defaultdict(threading.Event)


def now():
    return datetime.datetime.now(datetime.timezone.utc).isoformat()


def send(broker, job, seconds):
    with tasks.app.connection_for_write(broker) as connection:
        connection.ensure_connection(max_retries=10)  # A new Service takes a moment to work.
        with lock:
            tasks.render.apply_async((job, seconds), queue="images", connection=connection)


def release_of(job):
    with lock:
        return releases[job]


def start(job, pod):
    with lock:
        attempts[job].append({"pod": pod, "start": now()})


def end(job, pod):
    with lock:
        for attempt in attempts[job]:
            if attempt["pod"] == pod:
                attempt["end"] = now()


ACTIONS = {
    "/send": send,
    "/release": lambda job: release_of(job).set(),
    "/attempts": lambda job: attempts[job],
    "/start": start,
    "/await-release": lambda job, pod: release_of(job).wait(),
    "/end": end,
}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        result = ACTIONS[self.path](**arguments)
        with lock:
            body = json.dumps(result).encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *_):
        """Only errors are worth a line."""


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128  # All the tests ask at once.


Server(("", 8000), Handler).serve_forever()
