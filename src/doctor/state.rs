//! The daemon, and what it keeps on disk.

use x509_parser::pem::parse_x509_pem;

use super::{Account, Exam};
use crate::config::Config;
use crate::store::{Folder, audit};

const MIB: u64 = 1 << 20;
const DAY_S: i64 = 86_400;

impl Exam {
    pub(super) fn daemon(&mut self, config: &Config) {
        match config.state_dir.exists().then(|| Folder::new(&config.state_dir).try_lock()) {
            Some(Ok(None)) => self.ok("daemon", "running"),
            Some(Err(error)) => self.warn(
                "daemon",
                format!("its state folder cannot be read: {error}"),
                "Run `sudo portcullis doctor`.",
            ),
            _ => self.warn(
                "daemon",
                "not running",
                "Run `sudo systemctl start portcullis`, or `portcullis serve`.",
            ),
        }
    }

    pub(super) fn disk(&mut self, config: &Config, account: &Account) {
        let (folder, place) = (Folder::new(&config.state_dir), config.state_dir.display());
        for path in [folder.path().to_owned(), folder.database(), folder.recordings(), folder.secrets_key()] {
            if let Some(mend) = account.barred_from(&path) {
                self.fault("disk", format!("{} may not write {}", account.name, path.display()), mend);
            }
        }
        let Some(disk) = config.state_dir.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok())
        else {
            return;
        };
        let free = disk.f_bavail * disk.f_frsize / MIB;
        let (found, mend) = (
            format!("{free} MiB free for {place}"),
            "Free some space, or lower `quota_mib` in [recordings].",
        );
        match free {
            _ if disk.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY) => {
                self.fault(
                    "disk",
                    format!("{place} is read-only"),
                    "See `dmesg`: a failing card is mounted that way.",
                );
            }
            0..32 => self.fault("disk", found, mend),
            32..256 => self.warn("disk", found, mend),
            _ => self.ok("disk", found),
        }
    }

    /// The box renews what it issues, so only its CA or the owner's certificate can run out.
    pub(super) fn certificate(&mut self, config: &Config) {
        let (file, mend) = match config.listen.own_certificate() {
            _ if config.listen.https.is_none() => return,
            Some((chain, _)) => {
                (chain.to_owned(), "Check the clock; then replace the file, and run `portcullis reload`.")
            }
            None => (
                Folder::new(&config.state_dir).tls().join("ca.pem"),
                "Check the clock; then move its folder away, and restart the daemon.",
            ),
        };
        if config.listen.certificate.is_none() && !file.exists() {
            return self.ok("certificate", "it will be made at the first start");
        }
        let validity = std::fs::read(&file).ok().and_then(|bytes| {
            let (_, pem) = parse_x509_pem(encoding_rs::UTF_8.decode(&bytes).0.as_bytes()).ok()?;
            pem.parse_x509().ok().map(|certificate| certificate.validity().clone())
        });
        let (file, now) = (file.display(), crate::clock::now_ms() / 1000);
        match validity.map(|valid| (valid.not_before.timestamp() - now, valid.not_after.timestamp() - now)) {
            None => self.fault("certificate", format!("{file} cannot be read as a certificate"), mend),
            Some((1.., _)) => self.fault("certificate", format!("{file} is not valid yet"), mend),
            Some((_, ..0)) => self.fault("certificate", format!("{file} has expired"), mend),
            Some((_, left)) if left < 30 * DAY_S => {
                self.warn("certificate", format!("{file} expires in {} days", left / DAY_S), mend)
            }
            Some((_, left)) => {
                self.ok("certificate", format!("{file} is valid for {} more days", left / DAY_S))
            }
        }
    }

    pub(super) fn audit(&mut self, config: &Config) {
        let folder = Folder::new(&config.state_dir);
        match rustix::fs::access(folder.database(), rustix::fs::Access::READ_OK) {
            Err(rustix::io::Errno::NOENT) => self.ok("audit", "nothing is logged yet"),
            Err(_) => {
                self.warn("audit", "the log cannot be read by this user", "Run `sudo portcullis doctor`.")
            }
            Ok(()) => match audit::verify(&folder, None) {
                audit::Verified { damage: Some(damage), .. } => {
                    self.fault(
                        "audit",
                        damage,
                        "Copy the state folder as it is, and compare it with the heads in the journal.",
                    );
                }
                sound => self.ok("audit", format!("the chain of {} entries is whole", sound.entries)),
            },
        }
    }
}
