//! The database and its companions, damaged at random places. `PORTCULLIS_DAMAGE` multiplies how many.

use std::collections::BTreeSet;
use std::fs;

use super::*;

const FILES: [&str; 4] = ["state.db", "state.db-wal", "state.db.spare", "state.db.head"];

fn long_config() -> String {
    (0..2000).map(|n| format!("vlan {n}\n")).collect()
}

/// The files as a crash leaves them, with history both in the database and in its log.
fn crashed() -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    let mut store = Store::open(&Folder::new(dir.path())).unwrap();
    let capture = Entry::by_box("capture.first").on("sw1").with("version", 1);
    let save = |db: &_| configs::save(db, "sw1", 1, "generic", "digest", &long_config());
    store.commit(Outlasts::Crash, Some(&capture), save).unwrap();
    let mut commit = |sql: &str, size: usize| {
        let entry = Entry::by_box("test").with("text", "x".repeat(size));
        store.commit(Outlasts::PowerCut, Some(&entry), |db| db.execute_batch(sql)).unwrap();
    };
    commit(
        r#"INSERT INTO users VALUES ('ann', '"viewer"', '["sw1"]', NULL, '[]', 1), ('gone', '"admin"', '["*"]', 'h', '[]', 2);
           INSERT INTO agents VALUES (NULL, 'kept', 'a', '["sw1"]', 3), (NULL, 'revoked', 'b', '["*"]', 4);
           INSERT INTO secrets VALUES ('sw1', 'password', '', x'00ff')"#,
        0,
    );
    (0..40).for_each(|n| commit("", n * n * 3));
    store.db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    for sql in [
        "DELETE FROM users WHERE name = 'gone'",
        "DELETE FROM agents WHERE name = 'revoked'",
        r#"INSERT INTO settings VALUES ('frozen', '"ann"')"#,
        "",
    ] {
        store.commit(Outlasts::PowerCut, Some(&Entry::by_box("test")), |db| db.execute_batch(sql)).unwrap();
    }
    dir
}

fn essentials(store: &Store) -> String {
    store.db.query_row("SELECT * FROM essentials", [], |row| row.get(0)).unwrap()
}

fn entries(store: &Store) -> BTreeSet<String> {
    let mut query = store.db.prepare("SELECT entry FROM audit").unwrap();
    query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

fn settle(store: &mut Store) {
    let began = Instant::now();
    store.start_checks(began);
    while store.tend(Instant::now()).is_none_or(|due| due < began + Duration::from_secs(3600)) {
        assert!(began.elapsed() < Duration::from_secs(60), "{:?}", store.fault());
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn no_cut_or_flipped_bit_changes_the_essentials_or_loses_history_in_silence() {
    let rounds: usize = std::env::var("PORTCULLIS_DAMAGE").map_or(1, |rounds| rounds.parse().unwrap());
    let source = crashed();
    let files = FILES.map(|name| fs::read(source.path().join(name)).unwrap());
    let sound = Store::open(&Folder::new(source.path())).unwrap();
    let (wanted, history) = (essentials(&sound), entries(&sound));
    let (mut dice, mut rebuilt, mut most_lost) = (fastrand::Rng::with_seed(9), 0, 0);
    for trial in 0..rounds * 100 {
        let (dir, mut files) = (tempfile::tempdir().unwrap(), files.clone());
        let (which, cuts) = ([0, 0, 0, 0, 0, 0, 1, 1, 2, 3][trial % 10], dice.u8(..4) == 0);
        let file = &mut files[which];
        // Headers are a small part of the file, and matter most.
        let at = match dice.u8(..8) {
            0 => dice.usize(..file.len().min(108)),
            1 | 2 => (dice.usize(..file.len()) / PAGE * PAGE + dice.usize(..16)).min(file.len() - 1),
            _ => std::iter::repeat_with(|| dice.usize(..file.len())).find(|at| file[*at] != 0).unwrap(),
        };
        let bit = dice.u8(..8);
        if cuts {
            file.truncate(at)
        } else {
            file[at] ^= 1 << bit
        }
        FILES.iter().zip(&files).for_each(|(name, file)| fs::write(dir.path().join(name), file).unwrap());
        let case = format!("{} at byte {at}, bit {bit}, cut: {cuts}", FILES[which]);

        let folder = Folder::new(dir.path());
        let mut store = Store::open_anyway(&folder).unwrap();
        assert_eq!(essentials(&store), wanted, "{case}");
        settle(&mut store);
        store.certify(&Entry::by_box("after")).expect(&case);
        assert_eq!(essentials(&store), wanted, "{case}");
        let (alarms, lost) = (folder.alarms().concat(), history.difference(&entries(&store)).count());
        assert_eq!(lost > 0, alarms.contains("audit entries"), "{case}: {alarms}");
        assert_eq!(lost == 0, audit::verify(&folder, None).ok, "{case}");
        match configs::text(&store.db, "sw1", 1) {
            Ok(text) => assert!(text == long_config(), "{case}"),
            Err(_) => assert!(lost > 0 || alarms.contains("sw1 version 1"), "{case}: {alarms}"),
        }
        if alarms.contains("rebuilt") {
            assert!(fs::read(folder.damaged().join("1").join(FILES[0])).unwrap() == files[0], "{case}");
            rebuilt += 1;
        }
        most_lost = most_lost.max(if cuts { 0 } else { lost });
    }
    println!("{} trials, {rebuilt} rebuilt; a flipped bit cost at most {most_lost} entries", rounds * 100);
    assert!(rebuilt > 0 && most_lost < history.len() / 3);
}

#[test]
fn with_both_copies_damaged_nobody_has_access_and_the_history_is_kept() {
    let dir = crashed();
    for name in ["state.db", "state.db.spare"] {
        let mut bytes = fs::read(dir.path().join(name)).unwrap();
        bytes[0] ^= 0x80;
        fs::write(dir.path().join(name), bytes).unwrap();
    }
    let folder = Folder::new(dir.path());
    let mut store = Store::open_anyway(&folder).unwrap();
    store.mend_now();
    assert!(store.fault().is_none() && !essentials(&store).contains("ann"));
    assert!(folder.alarms().concat().contains("all users") && audit::verify(&folder, None).ok);
}
