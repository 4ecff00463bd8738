"""A web service with three worker processes and late labels, restarted once: one certificate."""

import heapq
import json
import multiprocessing
import pickle
import random
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from river import linear_model

import riskcert

WORKERS, REQUESTS, NOISE = 3, 1500, 0.1
model = None  # each worker process has its own


def load(path):
    global model
    if path.exists():
        model = pickle.loads(path.read_bytes())
    else:
        model = riskcert.certify(linear_model.LogisticRegression(), delayed=True, history=200)


def save(path):
    """The save holds the learner, its monitor and the predictions that wait for a label."""
    path.with_suffix(".new").write_bytes(pickle.dumps(model))
    path.with_suffix(".new").replace(path)


def work(route, row):
    if route == "/predict":
        return model.predict_one(row["x"], row_id=row["id"])
    return model.learn_one(row["x"], row["y"], row_id=row["id"])


class Front(BaseHTTPRequestHandler):
    def do_POST(self):
        row = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        # The id picks the worker, so a label reaches the one that holds its prediction.
        worker = self.server.workers[row["id"] % WORKERS]
        answer = json.dumps(worker.submit(work, self.path, row).result())
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer.encode())

    def log_message(self, *_):
        pass


@contextmanager
def service(saves):
    """Start from the saves, serve on a free port, and save on the way out."""
    spawn = multiprocessing.get_context("spawn")
    with ThreadingHTTPServer(("127.0.0.1", 0), Front) as server:
        server.workers = [ProcessPoolExecutor(1, spawn, load, (path,)) for path in saves]
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
            for worker, path in zip(server.workers, saves, strict=True):
                with worker:
                    worker.submit(save, path).result()


def post(port, route, **row):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", route, json.dumps(row))
        return json.load(connection.getresponse())


def main(folder):
    saves = [Path(folder, f"worker-{number}.pickle") for number in range(WORKERS)]
    world, due, risks = random.Random(0), [], []

    def send_labels(port, until):
        while due and due[0][0] <= until:
            post(port, "/label", **heapq.heappop(due)[2])

    for ids in (range(REQUESTS // 2), range(REQUESTS // 2, REQUESTS)):
        with service(saves) as port:
            print(f"Started, with {len(due)} labels still to come.")
            for id in ids:
                x = {"u": world.gauss(0, 1), "v": world.gauss(0, 1)}
                likely = x["u"] + x["v"] > 0
                y = likely != (world.random() < NOISE)
                prediction = post(port, "/predict", id=id, x=x)
                risks.append(NOISE if prediction == likely else 1 - NOISE)
                # The labels of errors are the slowest, as complaints are.
                delay = world.randrange(50 if prediction == y else 300)
                heapq.heappush(due, (id + delay, id, {"id": id, "x": x, "y": y}))
                send_labels(port, until=id)
            if ids.stop == REQUESTS:
                send_labels(port, until=float("inf"))

    merged = riskcert.merge([pickle.loads(path.read_bytes()).monitor for path in saves])
    print(f"{merged.n:,} predictions are covered, and {merged.pending} are pending.")
    print(f"Certified risk: at most {merged.upper:.4f}. True risk: {sum(risks) / REQUESTS:.4f}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
