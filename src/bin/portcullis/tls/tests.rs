use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;

use rcgen::date_time_ymd;
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::UnixTime;
use time::{Duration, OffsetDateTime};

use super::*;

fn named(names: &[&str]) -> BTreeSet<String> {
    names.iter().map(|name| name.to_string()).collect()
}

fn verifies(authority: &Authority, leaf: &Leaf, name: &str, at: OffsetDateTime) -> bool {
    let mut roots = RootCertStore::empty();
    roots.add(authority.certificate.clone()).unwrap();
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build().unwrap();
    let at = UnixTime::since_unix_epoch((at - OffsetDateTime::UNIX_EPOCH).unsigned_abs());
    let (first, rest) = leaf.key.cert.split_first().unwrap();
    verifier.verify_server_cert(first, rest, &name.try_into().unwrap(), &[], at).is_ok()
}

fn authority() -> Authority {
    Authority::passing().unwrap()
}

#[test]
fn racing_first_starts_agree_on_one_ca_with_a_private_key() {
    let dir = tempfile::tempdir().unwrap();
    let pins: BTreeSet<_> = std::thread::scope(|scope| {
        let racers: Vec<_> =
            (0..4).map(|_| scope.spawn(|| trust(&Folder::new(dir.path()), None).unwrap().pin)).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    assert_eq!(pins.len(), 1);
    Certificates::open(&Folder::new(dir.path()), None, &[]).unwrap();
    let mode = |name| dir.path().join("tls").join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("ca.key"), mode("ca.pem")), (0o600, 0o644));
}

#[test]
fn a_ca_with_the_wrong_key_and_no_spare_is_left_alone_while_another_serves() {
    let dir = tempfile::tempdir().unwrap();
    let folder = Folder::new(dir.path());
    let before = trust(&folder, None).unwrap().pem;
    std::fs::remove_file(folder.tls().join("ca.key.spare")).unwrap();
    std::fs::write(folder.tls().join("ca.key"), rcgen::KeyPair::generate().unwrap().serialize_pem()).unwrap();
    assert_ne!(Certificates::open(&folder, None, &[]).unwrap().ca_pem(), before);
    assert!(trust(&folder, None).unwrap_err().to_string().contains("restore that folder"));
    assert_eq!(std::fs::read_to_string(Authority::file(&folder)).unwrap(), before);
}

#[test]
fn a_leaf_issued_without_a_clock_is_valid_whatever_the_year() {
    let authority = authority();
    let leaf = authority.issue(named(&["box"]), Clock::Unknown).unwrap();
    for year in [1970, 2027, 2100] {
        assert!(verifies(&authority, &leaf, "box", date_time_ymd(year, 6, 1)), "{year}");
    }
}

#[test]
fn once_the_clock_is_set_the_leaf_keeps_to_825_days_and_follows_every_jump() {
    let authority = authority();
    let mut leaf = authority.issue(named(&["box"]), Clock::Unknown).unwrap();
    for year in [2027, 2029, 2040, 2028] {
        let now = date_time_ymd(year, 6, 1);
        authority.renew(&mut leaf, named(&["box"]), Clock::Synchronised(now)).unwrap();
        assert!(verifies(&authority, &leaf, "box", now - Duration::days(7)));
        assert!(verifies(&authority, &leaf, "box", now + Duration::days(365)));
        let (_, parsed) = x509_parser::parse_x509_certificate(&leaf.key.cert[0]).unwrap();
        let days = (parsed.validity.not_after.timestamp() - parsed.validity.not_before.timestamp()) / 86_400;
        assert!(days < 825, "{days}");
    }
}

#[test]
fn the_leaf_changes_with_the_addresses_and_not_otherwise() {
    let (authority, now) = (authority(), date_time_ymd(2027, 6, 1));
    let mut leaf = authority.issue(named(&["192.0.2.1"]), Clock::Synchronised(now)).unwrap();
    let first = leaf.key.clone();
    authority.renew(&mut leaf, named(&["192.0.2.1"]), Clock::Synchronised(now + Duration::WEEK)).unwrap();
    assert!(Arc::ptr_eq(&first, &leaf.key));
    authority.renew(&mut leaf, named(&["2001:db8::7"]), Clock::Synchronised(now)).unwrap();
    assert!(verifies(&authority, &leaf, "2001:db8::7", now));
    assert!(!verifies(&authority, &leaf, "192.0.2.1", now));
}

#[test]
fn own_names_match_in_any_spelling_and_others_do_not() {
    let (local, extra) = ("::ffff:192.0.2.1".parse().unwrap(), ["OOB.example.net".to_owned()]);
    let mdns = format!("{}.local", names::short());
    for name in ["LOCALHOST", "[0:0::1]", "192.0.2.1", "oob.example.net.", &mdns] {
        assert!(is_own_name(name, local, &extra), "{name}");
    }
    for name in ["", "localhost.example.com", "example.net", "203.0.113.9"] {
        assert!(!is_own_name(name, local, &extra), "{name}");
    }
}

#[test]
fn the_owners_files_may_come_from_notepad_and_a_bad_reload_keeps_them() {
    let dir = tempfile::tempdir().unwrap();
    let (chain, key) = (dir.path().join("chain.pem"), dir.path().join("key.pem"));
    let own = rcgen::generate_simple_self_signed(["*.example.net".to_owned()]).unwrap();
    let notepad = |text: String| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    std::fs::write(&chain, notepad(own.cert.pem())).unwrap();
    std::fs::write(&key, notepad(own.signing_key.serialize_pem())).unwrap();
    let certificates = Certificates::open(&Folder::new(dir.path()), Some((&chain, &key)), &[]).unwrap();

    std::fs::write(&key, rcgen::KeyPair::generate().unwrap().serialize_pem()).unwrap();
    let error = certificates.reload(Some((&chain, &key)), &[]).unwrap_err();
    assert!(error.to_string().contains("is not the key of"), "{error}");
    assert_eq!(certificates.ca_pem(), own.cert.pem());
    assert!(certificates.owner_names("oob.example.net") && !certificates.owner_names("example.com"));
}
