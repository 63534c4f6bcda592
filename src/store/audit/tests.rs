use std::time::{Duration, Instant};

use super::*;
use crate::store::{Folder, Store};

fn chain(length: usize) -> (tempfile::TempDir, Folder, Store) {
    let dir = tempfile::tempdir().unwrap();
    let folder = Folder::new(dir.path());
    let mut store = Store::open(&folder).unwrap();
    for n in 0..length {
        store.certify(&Entry::by_box("test").with("n", n).with("text", "\u{202e},\"hash\":\"x\"}")).unwrap();
    }
    (dir, folder, store)
}

fn all(folder: &Folder) -> Vec<Record> {
    list(folder, &Filter { limit: 1000, ..Filter::default() }).unwrap()
}

#[test]
fn every_kind_of_tampering_is_found() {
    let cases = [
        ("UPDATE audit SET entry = replace(entry, '\"n\":2', '\"n\":7')", "Entry 3 has been changed"),
        ("DELETE FROM audit WHERE seq = 1", "Entry 1 is missing"),
        ("DELETE FROM audit WHERE seq = 3", "Entry 3 is missing"),
        ("DELETE FROM audit WHERE seq = 5", "ends at entry 4"),
        ("DELETE FROM audit", "ends at entry 0"),
        ("UPDATE audit SET seq = 9 WHERE seq = 2", "Entry 2 is missing"),
    ];
    for (sql, expected) in cases {
        let (_dir, folder, store) = chain(5);
        assert!(verify(&folder, None).ok);
        store.db().execute(sql, []).unwrap();
        let damage = verify(&folder, None).damage.unwrap();
        assert!(damage.contains(expected), "{sql}: {damage}");
    }
}

#[test]
fn a_noted_head_shows_a_chain_that_was_cut_or_rewritten() {
    let (_long_dir, long, _store) = chain(4);
    let noted = verify(&long, None).head.parse().unwrap();
    assert!(verify(&long, Some(&noted)).ok);
    let (_dir, other, mut store) = chain(3);
    assert!(verify(&other, Some(&noted)).damage.unwrap().contains("ends at entry 3"));
    store.certify(&Entry::by_box("forged")).unwrap();
    assert!(verify(&other, Some(&noted)).damage.unwrap().contains("rewritten"));
}

#[test]
fn archiving_changes_neither_the_export_nor_the_verdict() {
    let (_dir, folder, mut store) = chain(9);
    let exported = || {
        let mut out = Vec::new();
        export(&folder, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    };
    let before = exported();
    archive::archive(&mut store.db, &folder, 3).unwrap();
    archive::archive(&mut store.db, &folder, 6).unwrap();
    assert_eq!((exported(), all(&folder).len(), verify(&folder, None).entries), (before, 3, 9));
    std::fs::remove_file(folder.audit_archive().join("000000000004.jsonl.zst")).unwrap();
    assert_eq!(verify(&folder, None).damage.unwrap(), "Entries 4 to 6 are missing.");
    std::fs::write(folder.audit_archive().join("000000000001.jsonl.zst"), "rubbish").unwrap();
    store.db().execute("UPDATE audit SET hash = 'x' WHERE seq = 8", []).unwrap();
    let Verified { entries, damage, .. } = verify(&folder, None);
    let wanted = "Entries 1 to 6 are missing. Entry 8 has been changed. audit-archive/000000000001.jsonl.zst is damaged.";
    assert_eq!((entries, damage.unwrap().as_str()), (2, wanted));
}

#[test]
fn each_filter_picks_its_entries_and_the_limit_keeps_the_newest() {
    let (_dir, folder, mut store) = chain(0);
    for entry in [
        Entry::new("request.sending", "agent:ann").on("sw1").with("relay", true),
        Entry::new("request.done", "user:ann").on("sw10").with("output", "Café \"A.b\""),
        Entry { request_id: Some("r-1".into()), ..Entry::by_box("power.on").on("sw1") },
    ] {
        store.certify(&entry).unwrap();
    }
    let (any, some) = (|| Filter { limit: 9, ..Filter::default() }, |text: &str| Some(text.to_owned()));
    for (filter, wanted) in [
        (Filter { host: some("sw1"), ..any() }, &[1, 3][..]),
        (Filter { host: some("sw1"), limit: 1, ..any() }, &[3]),
        (Filter { host: some("sw1"), before_seq: Some(3), ..any() }, &[1]),
        (Filter { actor: some("ann"), ..any() }, &[1, 2]),
        (Filter { actor: some("user:ann"), ..any() }, &[2]),
        (Filter { event: some("request."), ..any() }, &[1, 2]),
        (Filter { event: some("power"), ..any() }, &[1, 3]),
        (Filter { request_id: some("r-1"), host: some("sw1"), ..any() }, &[3]),
        (Filter { text: some("cAFé \"a.B"), limit: 1, ..any() }, &[2]),
        (Filter { text: some("caf.."), ..any() }, &[]),
        (Filter { since_ms: Some(0), ..any() }, &[1, 2, 3]),
        (Filter { since_ms: Some(clock::now_ms() + 86_400_000), ..any() }, &[]),
    ] {
        let found: Vec<_> = list(&folder, &filter).unwrap().iter().map(|record| record.seq).collect();
        assert_eq!(found, wanted, "{filter:?}");
    }
}

#[test]
fn repeats_become_one_counted_entry() {
    let (_dir, folder, mut store) = chain(0);
    let now = Instant::now();
    for _ in 0..500 {
        store.repeatable(now, 2, Entry::new("console.read", "agent:a").on("sw1"), |_| Ok(())).unwrap();
    }
    assert_eq!(store.write_counts(now + Duration::from_secs(60), false), None);
    let counts: Vec<_> = all(&folder).iter().map(|record| record.entry.details()).collect();
    assert_eq!(counts, ["", "", "repeats=498"]);
}

#[test]
fn times_from_before_the_clock_was_set_are_shown_corrected() {
    let (_dir, folder, store) = chain(1);
    let unset = "UPDATE audit SET entry = json_set(entry, '$.time_synced', json('false'), '$.boot', 'b', '$.uptime_ms', 5000)";
    store.db().execute_batch(&format!("{unset}; INSERT INTO boots VALUES ('b', 1800000000000)")).unwrap();
    assert_eq!(all(&folder)[0].time, "2027-01-15T08:00:05.000Z");
}
