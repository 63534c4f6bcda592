use tokio::io::AsyncWriteExt;

use super::*;
use crate::config::Config;
use crate::store::Folder;

struct Rig {
    core: Core,
    device: pty_process::Pty,
    _port: pty_process::Pts,
    _dir: tempfile::TempDir,
}

impl Rig {
    async fn new() -> Self {
        let (dir, (device, port)) = (tempfile::tempdir().unwrap(), pty_process::open().unwrap());
        let path = rustix::pty::ptsname(&device, Vec::new()).unwrap().into_string().unwrap();
        let text = format!("state_dir = {:?}\n[hosts.sw1]\nserial = {path:?}\n", dir.path().join("state"));
        let config = Config::parse(&dir.path().join("portcullis.toml"), &text).unwrap();
        let core = Core::open(Folder::new(&config.state_dir).try_lock().unwrap().unwrap(), config).unwrap();
        core.start().await.unwrap();
        core.consoles_online().await;
        Self { core, device, _port: port, _dir: dir }
    }

    async fn watch(&self, options: AttachOptions) -> Attachment {
        let options = AttachOptions { mode: AttachMode::Watch, ..options };
        self.core.attach(&self.core.local_person(0), "SW1", options).await.unwrap()
    }

    /// Returns once the box has read it.
    async fn print(&mut self, bytes: &[u8]) {
        let console = self.core.rack().host("sw1").unwrap().console.clone();
        let end = console.end() + bytes.len() as u64;
        self.device.write_all(bytes).await.unwrap();
        console.changes().wait_for(|()| console.end() == end).await.unwrap();
    }
}

/// What is shown up to `last`, whether it had a gap, and where to go on from.
async fn read_to(attachment: &mut Attachment, last: &str) -> (String, bool, u64) {
    let (mut shown, mut had_gap) = (String::new(), false);
    loop {
        match attachment.viewer.next().await {
            ConsoleEvent::Gap { .. } => had_gap = true,
            ConsoleEvent::Output { bytes, next } => {
                shown += str::from_utf8(&bytes).unwrap();
                if shown.ends_with(last) {
                    return (shown, had_gap, next);
                }
            }
            event => assert!(matches!(event, ConsoleEvent::Presence(_))),
        }
    }
}

fn from(offset: u64) -> AttachOptions {
    AttachOptions { start: StartAt::Offset(offset), ..Default::default() }
}

#[tokio::test]
async fn going_on_from_an_offset_loses_and_repeats_nothing() {
    let mut rig = Rig::new().await;
    rig.print(b"one\x1b[3").await;
    let (shown, _, next) = read_to(&mut rig.watch(AttachOptions::default()).await, "one").await;
    assert_eq!(shown, "one");
    // More than memory holds, so that the start must come from the recording.
    let rest = format!("1m{}end", "a line\r\n".repeat(40_000));
    rig.print(rest.as_bytes()).await;
    let (shown, had_gap, _) = read_to(&mut rig.watch(from(next)).await, "end").await;
    assert!(shown == format!("\x1b[3{rest}") && !had_gap);
}

#[tokio::test]
async fn an_offset_out_of_reach_gives_a_gap_and_the_latest_whole_lines() {
    let mut rig = Rig::new().await;
    rig.print(format!("{}end", "a line\r\n".repeat(10_001)).as_bytes()).await;
    for options in [from(u64::MAX), AttachOptions { max_lag: 0, ..from(0) }] {
        let (shown, had_gap, _) = read_to(&mut rig.watch(options).await, "end").await;
        assert!(had_gap && shown.starts_with("a line\r\n") && shown.len() <= 16 << 10);
    }
}

#[tokio::test]
async fn a_displaced_keyboard_can_neither_send_nor_release_its_successor() {
    let rig = Rig::new().await;
    let (first, second) = (rig.watch(from(0)).await, rig.watch(from(0)).await);
    first.keyboard.take().await.unwrap();
    second.keyboard.take().await.unwrap();
    assert_eq!(first.keyboard.send_raw(b"x").await.unwrap_err().code, Code::Conflict);
    first.keyboard.release();
    drop(first);
    assert_eq!(second.keyboard.standing(), Standing::Typing);
    drop(second.viewer);
    assert_eq!(second.keyboard.standing(), Standing::Watching);
}
