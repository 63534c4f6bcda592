-- A `crc` is the row's checksum. rows.rs knows the columns of each table that has one.

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- `entry` is the JSON that `hash` covers. It holds the hash of the entry before.
CREATE TABLE audit (seq INTEGER PRIMARY KEY, entry TEXT NOT NULL, hash TEXT NOT NULL) STRICT;
CREATE INDEX audit_by_request ON audit (entry ->> 'request_id');
-- All that filters look at, in a tenth of the table's room. It grows only at its end, so an entry costs one
-- more page of writing. A query must spell these expressions just so.
CREATE INDEX audit_in_brief ON audit (
    seq,
    entry ->> 'host',
    entry ->> 'actor',
    entry ->> 'event',
    entry ->> 'time',
    instr(entry, '"relay":true'),
    iif(entry ->> 'time_synced', NULL, entry ->> 'boot'),
    entry ->> 'uptime_ms'
);

-- When each boot really began, once the clock has been synchronised in it.
CREATE TABLE boots (boot TEXT PRIMARY KEY, began_ms INTEGER NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE agents (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    token_sha256 TEXT NOT NULL UNIQUE,
    hosts TEXT NOT NULL,
    created_ms INTEGER NOT NULL
) STRICT;

-- `role`, `hosts` and `ssh_keys` are JSON.
CREATE TABLE users (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    role TEXT NOT NULL,
    hosts TEXT NOT NULL,
    password_hash TEXT,
    ssh_keys TEXT NOT NULL,
    created_ms INTEGER NOT NULL
) STRICT;

CREATE TABLE secrets (
    host TEXT NOT NULL,
    kind TEXT NOT NULL,
    user TEXT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (host, kind, user)
) STRICT;

-- `hosts` names those of its steps, each between spaces.
CREATE TABLE requests (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    agent INTEGER,
    live INTEGER NOT NULL,
    hosts TEXT NOT NULL,
    record TEXT NOT NULL,
    crc INTEGER NOT NULL
) STRICT;
CREATE INDEX requests_in_brief ON requests (seq, agent, hosts);
CREATE INDEX live_requests ON requests (live) WHERE live;

-- `total` is the count of output bytes ever stored, this piece included, so pruning needs no sum.
CREATE TABLE outputs (
    total INTEGER PRIMARY KEY,
    request TEXT NOT NULL REFERENCES requests (id) ON DELETE CASCADE,
    start INTEGER NOT NULL,
    text TEXT NOT NULL,
    crc INTEGER NOT NULL
) STRICT;
CREATE INDEX outputs_by_request ON outputs (request, start);

CREATE TABLE idempotency (
    agent INTEGER NOT NULL,
    key TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    request TEXT NOT NULL REFERENCES requests (id) ON DELETE CASCADE,
    crc INTEGER NOT NULL,
    PRIMARY KEY (agent, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX idempotency_by_request ON idempotency (request);

-- `text` is exact. `digest` leaves out clocks and counters.
CREATE TABLE configs (
    host TEXT NOT NULL,
    version INTEGER NOT NULL,
    taken_ms INTEGER NOT NULL,
    checked_ms INTEGER NOT NULL,
    profile TEXT NOT NULL,
    digest TEXT NOT NULL,
    text TEXT NOT NULL,
    crc INTEGER NOT NULL,
    PRIMARY KEY (host, version)
) STRICT;

CREATE TABLE facts (host TEXT PRIMARY KEY, record TEXT NOT NULL, crc INTEGER NOT NULL) STRICT;

-- The undo of each change that is not yet confirmed.
CREATE TABLE undos (host TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;

-- All that says who may do what, as one text. See essentials.rs.
CREATE VIEW essentials AS SELECT json_object(
    'settings', json((SELECT json_group_array(json_array(name, value)) FROM settings WHERE name != 'audit_head')),
    'undos', json((SELECT json_group_array(json_array(host, record)) FROM undos)),
    'users', json((SELECT json_group_array(json_array(name, role, hosts, password_hash, ssh_keys, created_ms)) FROM users)),
    'secrets', json((SELECT json_group_array(json_array(host, kind, user, hex(sealed))) FROM secrets)),
    'agents', json((SELECT json_group_array(json_array(id, name, token_sha256, hosts, created_ms)) FROM agents)),
    'sequences', json((SELECT json_group_array(json_array(name, seq)) FROM sqlite_sequence))
);

-- `digest` covers `generation` and the essentials. From a change until they are sealed again, `was` holds what it
-- covers, so that no change can be missed, and none can hide damage that came before it.
CREATE TABLE seal (generation INTEGER NOT NULL, digest TEXT NOT NULL, was TEXT) STRICT;
INSERT INTO seal VALUES (0, '', '');

CREATE VIEW unseal AS SELECT 1;
CREATE TRIGGER keep_what_was INSTEAD OF INSERT ON unseal
    BEGIN UPDATE seal SET was = (SELECT * FROM essentials) WHERE was IS NULL; END;
CREATE TRIGGER users_insert BEFORE INSERT ON users BEGIN INSERT INTO unseal VALUES (1); END;
CREATE TRIGGER users_update BEFORE UPDATE ON users BEGIN INSERT INTO unseal VALUES (1); END;
CREATE TRIGGER users_delete BEFORE DELETE ON users BEGIN INSERT INTO unseal VALUES (1); END;
CREATE TRIGGER agents_insert BEFORE INSERT ON agents BEGIN INSERT INTO unseal VALUES (1); END;
CREATE TRIGGER agents_update BEFORE UPDATE ON agents BEGIN INSERT INTO unseal VALUES (1); END;
CREATE TRIGGER agents_delete BEFORE DELETE ON agents BEGIN INSERT INTO unseal VALUES (1); END;
CREATE TRIGGER secrets_insert BEFORE INSERT ON secrets BEGIN INSERT INTO unseal VALUES (1); END;
CREATE TRIGGER secrets_update BEFORE UPDATE ON secrets BEGIN INSERT INTO unseal VALUES (1); END;
CREATE TRIGGER secrets_delete BEFORE DELETE ON secrets BEGIN INSERT INTO unseal VALUES (1); END;
CREATE TRIGGER undos_insert BEFORE INSERT ON undos BEGIN INSERT INTO unseal VALUES (1); END;
CREATE TRIGGER undos_update BEFORE UPDATE ON undos BEGIN INSERT INTO unseal VALUES (1); END;
CREATE TRIGGER undos_delete BEFORE DELETE ON undos BEGIN INSERT INTO unseal VALUES (1); END;
CREATE TRIGGER settings_insert BEFORE INSERT ON settings WHEN new.name != 'audit_head'
    BEGIN INSERT INTO unseal VALUES (1); END;
CREATE TRIGGER settings_update BEFORE UPDATE ON settings WHEN old.name != 'audit_head'
    BEGIN INSERT INTO unseal VALUES (1); END;
CREATE TRIGGER settings_delete BEFORE DELETE ON settings WHEN old.name != 'audit_head'
    BEGIN INSERT INTO unseal VALUES (1); END;
