"""A receiver of Tenon's billing hooks: it checks signatures, keeps each event once, and totals usage.

TENON_HOOK_SECRET=whsec_... python3 receiver.py serve --listen 127.0.0.1:8000
python3 receiver.py totals
"""

import argparse
import base64
import hashlib
import hmac
import json
import os
import sqlite3
import sys
import time
from contextlib import closing
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

MAX_BODY = 1 << 20
# An attempt that was signed longer ago than this, in seconds, may be a replay.
TOLERANCE = 300

SCHEMA = """
create table if not exists events (id text primary key, type text, subject text, time text);
create table if not exists usage (month text, tenant text, tenant_uid text, currency text,
    calls integer, gb_us integer, bytes_out integer, cost real, cpu_us integer);
"""

TOTALS = """
select month, tenant, tenant_uid, sum(calls) as calls, sum(gb_us) as gb_us, sum(bytes_out) as bytes_out,
    coalesce(sum(cpu_us), 0) as cpu_us, round(sum(cost), 6) as cost, currency
from usage group by month, tenant, tenant_uid, currency order by month, tenant
"""


def is_signed(key: bytes, headers: Message, body: bytes) -> bool:
    """Checks a request as https://www.standardwebhooks.com says."""
    timestamp = headers.get("webhook-timestamp", "")
    if not timestamp.isdecimal() or len(timestamp) > 12 or abs(time.time() - int(timestamp)) > TOLERANCE:
        return False
    signed = f"{headers.get('webhook-id', '')}.{timestamp}.".encode() + body
    wanted = b"v1," + base64.b64encode(hmac.digest(key, signed, hashlib.sha256))
    return any(hmac.compare_digest(wanted, s.encode()) for s in headers.get("webhook-signature", "").split())


def store(db: sqlite3.Connection, event: dict[str, Any]) -> None:
    """Keeps the id and the usage in one transaction, so an event that comes again adds nothing."""
    with db:
        head = (event["id"], event["type"], event.get("subject"), event["time"])
        if db.execute("insert or ignore into events values (?, ?, ?, ?)", head).rowcount == 0:
            return
        if event["type"] != "dev.tenon.usage":
            print(event["time"], event["type"], event.get("subject"), flush=True)
            return
        db.executemany(
            "insert into usage values (substr(:start, 1, 7), :tenant, :tenant_uid, :currency,"
            " :calls, :gb_us, :bytes_out, :cost, :cpu_us)",
            [{"currency": "", "cpu_us": 0, **row} for row in event["data"]["rows"]],
        )


def serve(listen: str, database: str, key: bytes) -> None:
    class Handler(BaseHTTPRequestHandler):
        timeout = 15

        def do_POST(self) -> None:
            length = self.headers.get("content-length", "")
            if not length.isdecimal() or len(length) > 7 or int(length) > MAX_BODY:
                self.send_error(413)
                return
            body = self.rfile.read(int(length))
            if not is_signed(key, self.headers, body):
                self.send_error(401)
                return
            with closing(sqlite3.connect(database)) as db:
                store(db, json.loads(body))
            self.send_response(204)  # only now: Tenon does not send an event again once it is taken
            self.end_headers()

        def log_request(self, code: object = "-", size: object = "-") -> None:
            pass

    host, _, port = listen.rpartition(":")
    with ThreadingHTTPServer((host, int(port)), Handler) as server:
        print(f"listening on http://{host}:{server.server_port}", flush=True)
        server.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(description="Receive Tenon's billing hooks, or print their totals.")
    parser.add_argument("command", choices=["serve", "totals"])
    parser.add_argument("--listen", default="127.0.0.1:8000")
    parser.add_argument("--database", default="billing.db")
    args = parser.parse_args()
    with closing(sqlite3.connect(args.database)) as db:
        db.executescript(SCHEMA)
        if not db.execute("select 1 from pragma_table_info('usage') where name = 'cpu_us'").fetchone():
            db.execute("alter table usage add column cpu_us integer")  # the database is of an older receiver
        if args.command == "totals":
            db.row_factory = sqlite3.Row
            print(json.dumps([dict(row) for row in db.execute(TOTALS)], indent=2))
            return
    secret = os.environ.get("TENON_HOOK_SECRET", "").split()
    if not secret or not secret[0].startswith("whsec_"):
        sys.exit("set TENON_HOOK_SECRET to the secret that Tenon has")
    serve(args.listen, args.database, base64.b64decode(secret[0].removeprefix("whsec_")))


if __name__ == "__main__":
    main()
