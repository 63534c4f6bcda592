"""A box that has been in use for long. Its history is made once, and kept in target/aged."""

import contextlib
import functools
import json
import os
import random
import resource
import shutil
import sqlite3
import struct
import tempfile
import zlib
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

from harness import Box, eventually
from harness.box import ROOT

from .console_text import PROMPT, console_text
from .peers import add_hosts, open_line

CACHE = ROOT / "target/aged"
RECIPE = Path(__file__).read_bytes() + Path(__file__).with_name("console_text.py").read_bytes()
# The history ends here, in Unix milliseconds.
END_MS = 1_767_225_600_000
SEGMENT_BYTES = 4_000_000
# A saturated line at 115200 baud makes a frame of this size every 40 ms.
FRAME_BYTES, FRAME_MS = 460, 40
RARE_LINE = "*Mar  9 03:12:44.031: %SYS-2-MALLOCFAIL: Memory allocation of 65536 bytes failed from 0x60A1F2C4"
# So many hosts have the whole recording.
RECORDED_HOSTS = 48
ENTRY_MS = 10_000
# Only the oldest entries and requests are about it, so a search for them goes through all the rest.
QUIET_HOST = "sw1"


def moment(ms):
    return datetime.fromtimestamp(ms / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _cached(name, recipe, make):
    """The folder that `make` fills. It is made again when its recipe changes."""
    folder = CACHE / f"{name}-{sha256(RECIPE + recipe).hexdigest()[:12]}"
    if not folder.exists():
        for old in CACHE.glob(f"{name}-*"):
            shutil.rmtree(old)
        draft = folder.with_suffix(".draft")
        draft.mkdir(parents=True)
        make(draft)
        draft.rename(folder)
    return folder


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _open_segment(text, offset, at_ms):
    """The bytes of a segment as src/store/recording/block.rs has them. The recorder's own times are now's."""
    stored, block_bytes = bytearray(), 64 * FRAME_BYTES

    def entry(after_ms, length):
        return _varint(2 * after_ms) + b"\x01\x00" + _varint(length)

    for start in range(0, len(text), block_bytes):
        data = text[start : start + block_bytes]
        later, first = divmod(len(data) - 1, FRAME_BYTES)
        index = _varint(offset + start) + b"\x00" + _varint(later + 1)
        index += entry(at_ms + start // FRAME_BYTES * FRAME_MS, first + 1)
        index += entry(FRAME_MS, FRAME_BYTES) * later
        checked = struct.pack("<BI", 1, len(data)) + index + data
        stored += b"\x5c\x2a\x4d\x18" + struct.pack("<II", 9 + len(index), zlib.crc32(checked, len(stored)))
        stored += checked
    return stored


def _record(folder, megabytes):
    """The daemon checks and compresses each segment, as it does those that it closes."""
    # Blocks are compressed apart, so text that comes round again after many of them makes nothing easier.
    texts = [console_text(seed, SEGMENT_BYTES) for seed in range(4)]
    count, offset = megabytes * 10**6 // SEGMENT_BYTES, 0
    span_ms = (SEGMENT_BYTES // FRAME_BYTES + 100) * FRAME_MS
    (console := folder / "recordings/sw0").mkdir(parents=True)
    for number in range(count + 1):
        text = texts[number % len(texts)] + f"{RARE_LINE}\r\n".encode() * (number % 25 == 12)
        text = PROMPT.encode() if number == count else text
        stored = _open_segment(text, offset, END_MS - (count - number) * span_ms)
        (console / f"{number + 1:010}_{offset}.rec").write_bytes(stored)
        offset += len(text)
    with Box() as box:
        box.config["state_dir"] = str(folder)
        box.start()
        for segment in sorted(console.glob("*.rec"))[:-1]:
            eventually(lambda segment=segment: not segment.exists(), f"{segment} to be compressed")
        box.stop()


@functools.cache
def recording(megabytes):
    """The folder of one console's recording."""
    return _cached(f"recording-{megabytes}", b"", lambda it: _record(it, megabytes)) / "recordings/sw0"


@functools.cache
def _young_database():
    """The database of a box whose agent has run one command."""
    with Box() as box:
        box.device("sw0")
        box.rule()
        agent = box.start().agent()
        agent.run("sw0", "show version")
        box.stop()
        copy = sqlite3.connect(":memory:")
        with contextlib.closing(sqlite3.connect(box.state_dir / "state.db")) as database:
            database.backup(copy)
        return copy


def _add_request(database, request_id, host, record):
    """An ended request of the first agent, with its checksum as src/store/rows.rs has it."""
    covered = [request_id.encode(), struct.pack("<q", 1), struct.pack("<q", 0), record.encode()]
    checksum = zlib.crc32(b"requests" + b"".join(value + b"\0" for value in covered))
    database.execute(
        "INSERT INTO requests (id, agent, live, hosts, record, crc) VALUES (?, 1, 0, ?, ?, ?)"
        " ON CONFLICT (id) DO NOTHING",
        (request_id, f" {host} ", record, checksum),
    )


def _age(folder, entries):
    """Repeats a real request's entries and record, with other hosts, times and output."""
    database, chance = sqlite3.connect(folder / "state.db"), random.Random(0)
    _young_database().backup(database)
    real_id, record = database.execute("SELECT id, record FROM requests").fetchone()
    real = database.execute("SELECT entry FROM audit WHERE entry ->> 'request_id' = ?", [real_id])
    submitted, sending, done = (json.loads(entry) for (entry,) in real)
    offline = {**done, "event": "host.offline", "actor": "box", "detail": {"why": "it was unplugged"}}
    del offline["request_id"]
    outputs = console_text(0, 1 << 20).decode().replace("\r", "")
    compact = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode
    database.executescript(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -200000;"
        "DELETE FROM audit; DELETE FROM outputs; DELETE FROM requests; DELETE FROM agents;"
        "DELETE FROM sqlite_sequence"
    )
    seq, digest = 0, ""
    while seq < entries:
        host = QUIET_HOST if seq < 30 else f"sw{chance.choice([0, *range(2, RECORDED_HOSTS)])}"
        request_id, start = f"r-{chance.getrandbits(32):08x}", chance.randrange(len(outputs))
        output = {**done["detail"], "output": outputs[start : start + chance.randrange(1200)]}
        # A box keeps fewer requests than entries.
        if seq >= entries * 0.7 or host == QUIET_HOST:
            _add_request(database, request_id, host, record.replace(real_id, request_id).replace("sw0", host))
        told = [{**it, "request_id": request_id} for it in (submitted, sending, {**done, "detail": output})]
        for entry in (told + [offline] * (seq % 100 == 0))[: entries - seq]:
            seq += 1
            time_ms = END_MS - (entries - seq) * ENTRY_MS
            text = compact({**entry, "seq": seq, "time": moment(time_ms), "host": host, "prev": digest})
            digest = sha256(text.encode()).hexdigest()
            database.execute("INSERT INTO audit VALUES (?, ?, ?)", (seq, text, digest))
    head = compact({"seq": seq, "hash": digest})
    database.execute("UPDATE settings SET value = ? WHERE name = 'audit_head'", [head])
    database.commit()
    database.close()


def _database(entries):
    schema = repr(_young_database().execute("SELECT sql FROM sqlite_schema").fetchall()).encode()
    return _cached(f"audit-{entries}", schema, lambda it: _age(it, entries)) / "state.db"


def aged_box(hosts, entries, megabytes):
    """A box that is not started. `lines` holds its devices' ends, and its first agent owns the requests.

    The first hosts share one recording through hard links. The others have only its last segments.
    """
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    *closed, newest = sorted(recording(megabytes).iterdir())
    database, box = entries and _database(entries), Box()
    box.state_dir = Path(box._cleanup.enter_context(tempfile.TemporaryDirectory(dir=CACHE)))
    box.config |= {"state_dir": str(box.state_dir), "recordings": {"quota_mib": 100_000}}
    box.lines, paths = zip(*(open_line(box) for _ in range(hosts)), strict=True)
    if database:
        shutil.copy(database, box.state_dir)
    for number, name in enumerate(add_hosts(box, paths)):
        (folder := box.state_dir / "recordings" / name).mkdir(parents=True)
        shutil.copy(newest, folder)
        for segment in closed if number < RECORDED_HOSTS else closed[-2:]:
            os.link(segment, folder / segment.name)
    os.sync()
    return box
