use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::{TempDir, tempdir};

use super::block::{Batch, Blocks, Entry, Kind};
use super::buffer::{Buffer, SHARED_ROOM};
use super::*;

const ROOMY: u64 = 1 << 30;

/// Bytes that do not compress.
fn noise(length: usize) -> Vec<u8> {
    let mut state = 1u64;
    let mut next = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 56) as u8
    };
    (0..length).map(|_| next()).collect()
}

fn bodies(dir: &Path, name: &str, from: Start) -> Vec<Body> {
    read(dir, name, from).map(|frame| frame.body).collect()
}

fn output(dir: &Path, name: &str, from: Start) -> Vec<u8> {
    let bytes = |body| if let Body::Output(bytes) = body { Some(bytes) } else { None };
    bodies(dir, name, from).into_iter().filter_map(bytes).collect::<Vec<_>>().concat()
}

fn files(dir: &Path, name: &str, extension: &str) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(dir.join(name)).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    paths
}

/// A recording of `sw` with one block for each part.
fn recorded(quota: u64, parts: &[&[u8]]) -> TempDir {
    let dir = tempdir().unwrap();
    let recorder = Recorder::open(dir.path(), quota);
    for part in parts {
        recorder.track("sw").output(part);
        recorder.flush();
    }
    dir
}

fn text(bytes: &str) -> Body {
    Body::Output(bytes.into())
}

#[test]
fn version_1_is_written_and_read_as_these_bytes() {
    let entries = "0780a0abfef962000100020100030201010284012b020101040502010103016d02010101016f0201020164";
    let block =
        |head, data| data_encoding::HEXLOWER.decode([head, entries, data].concat().as_bytes()).unwrap();
    let plain = block("5c2a4d18370000008f8c89a50103000000e80700", "737723");
    let compressed = block("5c2a4d1837000000b906d2a7010c000000e80701", "28b52ffd2003190000737723");
    let kinds = [
        Kind::Note(Note::Online),
        Kind::Output(3),
        Kind::Note(Note::Resize { columns: 132, rows: 43 }),
        Kind::Note(Note::Gap(5)),
        Kind::Note(Note::Mark("m".into())),
        Kind::Note(Note::Offline("o".into())),
        Kind::Damaged("d".into()),
    ];
    let mut batch = Batch { output: b"sw#".into(), ..Batch::at(1000) };
    for (n, kind) in (0..).zip(kinds) {
        batch.index.entries.push(Entry { at_ms: 1_700_000_000_000 + n, synced: n > 0, kind });
    }
    assert_eq!(batch.encode(0, None).unwrap(), plain);
    for (name, bytes) in [("0000000007_1000.rec", plain), ("0000000007_1000_1700000000006.zst", compressed)] {
        let dir = tempdir().unwrap();
        fs::create_dir(dir.path().join("sw")).unwrap();
        fs::write(dir.path().join("sw").join(name), bytes).unwrap();
        let frames: Vec<_> = read(dir.path(), "sw", Start::Beginning).collect();
        assert_eq!(
            frames[1],
            Frame { at_ms: 1_700_000_000_001, synced: true, offset: 1000, body: text("sw#") }
        );
        assert_eq!((frames.len(), frames[6].offset, &frames[6].body), (7, 1008, &Body::Damaged("d".into())));
    }
}

#[test]
fn offsets_and_the_tail_continue_across_restarts() {
    let dir = recorded(ROOMY, &[b"boot\r\n", b"sw#"]);
    let track = Recorder::open(dir.path(), ROOMY).track("sw");
    assert_eq!(track.end(), 9);
    track.note(Note::Online);
    track.output(b"show");
    assert_eq!((track.end(), track.tail(5)), (13, b"\r\nsw#".into()));
    drop(track);
    assert_eq!(
        bodies(dir.path(), "sw", Start::Offset(8)),
        [text("#"), Body::Note(Note::Online), text("show")]
    );
    assert_eq!(bodies(dir.path(), "sw", Start::Offset(13)), []);
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&dir.path().join("sw")), mode(&files(dir.path(), "sw", "rec")[0])), (0o700, 0o600));
    assert!(
        exists(dir.path(), "sw") && !exists(dir.path(), "other") && !exists(&dir.path().join("sw/x"), "..")
    );
}

#[test]
fn closed_segments_read_from_any_offset_and_as_plain_zstd() {
    let printed: String = (0..60_000).map(|n| format!("line {n} of a long log\r\n")).collect();
    let dir = recorded(4 << 20, &[printed.as_bytes()]);
    for offset in (0..printed.len()).step_by(131_072).chain([524_287, printed.len() - 1]) {
        assert!(output(dir.path(), "sw", Start::Offset(offset as u64)) == printed.as_bytes()[offset..]);
    }
    let closed: Vec<_> =
        files(dir.path(), "sw", "zst").iter().flat_map(|path| fs::read(path).unwrap()).collect();
    let unpacked = zstd::decode_all(&closed[..]).unwrap();
    assert!(unpacked.len() >= 1 << 20 && printed.as_bytes().starts_with(&unpacked));
    assert!(closed.len() < unpacked.len() / 5);
}

#[test]
fn a_time_finds_its_first_frame_and_keeps_order_when_the_clock_goes_back() {
    let dir = tempdir().unwrap();
    let mut buffer = Buffer::new(0, Default::default(), || false);
    for (at_ms, byte) in [(1000, b"a"), (1039, b"b"), (5000, b"c"), (4999, b"d"), (20, b"e")] {
        buffer.push(at_ms, Kind::Output(1), byte);
    }
    let (mut writer, _) = writer::Writer::resume(dir.path().join("sw"));
    writer.append(&buffer.take().unwrap(), &mut Vec::new()).unwrap();
    writer.roll(1, &mut Vec::new()).unwrap();
    drop(Recorder::open(dir.path(), ROOMY));
    assert!(files(dir.path(), "sw", "zst")[0].ends_with("0000000001_0_5000.zst"));
    assert_eq!(bodies(dir.path(), "sw", Start::Time(0)), ["ab", "c", "d", "e"].map(text));
    assert_eq!(output(dir.path(), "sw", Start::Time(5000)), b"cde");
    assert_eq!(bodies(dir.path(), "sw", Start::Time(5001)), []);
}

#[test]
fn any_flipped_bit_is_reported_and_costs_only_its_block() {
    let parts: [&[u8]; 3] = [b"one", b"two", b"six"];
    let dir = recorded(ROOMY, &parts);
    let path = &files(dir.path(), "sw", "rec")[0];
    let whole = fs::read(path).unwrap();
    fs::write(dir.path().join("sw/0000000002_9.rec"), b"").unwrap();
    for bit in 0..whole.len() * 8 {
        let mut bytes = whole.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        fs::write(path, bytes).unwrap();
        let (mut found, hit) = (bodies(dir.path(), "sw", Start::Beginning), bit / 8 * 3 / whole.len());
        assert!(matches!(found[hit], Body::Damaged(_)), "bit {bit}");
        found[hit] = Body::Output(parts[hit].into());
        assert_eq!(found, ["one", "two", "six"].map(text), "bit {bit}");
    }
}

#[test]
fn a_tail_torn_at_any_byte_is_set_aside_even_if_it_holds_a_recording() {
    let inner = recorded(ROOMY, &[b"forged"]);
    let inner = fs::read(&files(inner.path(), "sw", "rec")[0]).unwrap();
    let first = inner.len();
    let dir = recorded(ROOMY, &[b"intact", &[&inner[..], b"!"].concat()]);
    let path = &files(dir.path(), "sw", "rec")[0];
    let whole = fs::read(path).unwrap();
    for cut in first + 1..whole.len() {
        fs::write(path, &whole[..cut]).unwrap();
        assert_eq!(bodies(dir.path(), "sw", Start::Beginning), [text("intact")]);
        let (writer, damage) = writer::Writer::resume(dir.path().join("sw"));
        assert!(writer.end() == 6 && damage.is_some());
        assert!(fs::read(path.with_extension("torn")).unwrap().ends_with(&whole[first..cut]));
    }
    fs::write(path, &whole[..whole.len() - 1]).unwrap();
    Recorder::open(dir.path(), ROOMY).track("sw").output(b"next");
    let found = bodies(dir.path(), "sw", Start::Beginning);
    assert!(matches!(&found[..], [_, Body::Damaged(_), next] if *next == text("next")), "{found:?}");
}

#[test]
fn a_noisy_console_evicts_only_its_own_oldest_output_and_a_reader_is_told() {
    let (printed, quota) = (noise(3 << 20), 1 << 20);
    let dir = recorded(quota, &[&printed[..300_000]]);
    let recorder = Recorder::open(dir.path(), quota);
    let noisy = recorder.track("noisy");
    noisy.output(&printed[..200_000]);
    recorder.flush();
    let mut overtaken = read(dir.path(), "noisy", Start::Offset(0));
    let first = overtaken.next().unwrap();
    noisy.output(&printed[200_000..]);
    drop((recorder, noisy));

    assert!(output(dir.path(), "sw", Start::Beginning) == printed[..300_000]);
    let kept = output(dir.path(), "noisy", Start::Beginning);
    assert!((500_000..quota as usize - 300_000).contains(&kept.len()) && printed.ends_with(&kept));
    let gap = Body::Note(Note::Gap((printed.len() - kept.len()) as u64));
    assert_eq!(bodies(dir.path(), "noisy", Start::Offset(0))[0], gap);
    let rest: Vec<_> = overtaken.skip_while(|frame| matches!(frame.body, Body::Output(_))).collect();
    assert_eq!((first.offset, rest[1].offset), (0, (printed.len() - kept.len()) as u64));
    assert_eq!(rest[0].body, Body::Note(Note::Gap(rest[1].offset - rest[0].offset)));
}

#[test]
fn reading_during_compression_misses_nothing() {
    let dir = tempdir().unwrap();
    let recorder = Recorder::open(dir.path(), 1 << 20);
    let (track, mut printed) = (recorder.track("sw"), Vec::new());
    for round in 0..20 {
        let part = vec![round; 150_000];
        track.output(&part);
        printed.extend(part);
        recorder.flush();
        let from = printed.len().saturating_sub(300_000);
        assert!(output(dir.path(), "sw", Start::Offset(from as u64)) == printed[from..]);
    }
}

#[test]
fn an_unusable_disk_holds_a_burst_then_leaves_a_gap_and_raises_an_alarm() {
    let root = tempdir().unwrap();
    let dir = root.path().join("recordings");
    fs::write(&dir, "not a folder").unwrap();
    let recorder = Recorder::open(&dir, ROOMY);
    let (flood, quiet) = (recorder.track("flood"), recorder.track("quiet"));
    flood.output(&vec![b'x'; SHARED_ROOM + (1 << 20)]);
    quiet.output(b"still here");
    recorder.flush();
    assert!(recorder.alarm().unwrap().starts_with("cannot record consoles"));

    fs::remove_file(&dir).unwrap();
    recorder.flush();
    flood.output(b"after");
    recorder.flush();
    assert!(recorder.alarm().unwrap().contains("flood, whose recording has a gap"));
    assert_eq!(output(&dir, "quiet", Start::Beginning), b"still here");
    let frames: Vec<_> = read(&dir, "flood", Start::Offset(32 << 20)).collect();
    let [.., gap, after] = &frames[..] else { panic!() };
    assert!(matches!(frames[0].body, Body::Output(_)));
    assert_eq!(gap.body, Body::Note(Note::Gap(after.offset - gap.offset)));
    assert_eq!((after.offset + 5, &after.body), (flood.end(), &text("after")));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn blocks_are_found_among_any_rubbish(
        parts in prop::collection::vec(any::<(Vec<u8>, i64, Vec<u8>)>(), 0..8),
    ) {
        let (mut file, mut stored) = (Vec::new(), Vec::new());
        for (rubbish, at_ms, output) in parts {
            let mut buffer = Buffer::new(file.len() as u64, Default::default(), || true);
            buffer.push(at_ms, Kind::Output(output.len() as u32), &output);
            buffer.push(at_ms.wrapping_neg(), Kind::Note(Note::Online), &[]);
            let batch = buffer.take().unwrap();
            // A header cut anywhere, so that the rubbish is read as lengths.
            file.extend(&batch.encode(0, None).unwrap()[..rubbish.len() % 17]);
            file.extend(rubbish);
            file.extend(batch.encode(file.len() as u64, None).unwrap());
            stored.push(batch.index);
        }
        prop_assert_eq!(Blocks::new(file, 0).flatten().map(|block| block.index).collect::<Vec<_>>(), stored);
    }
}
