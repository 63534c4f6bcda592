//! What the daemon's user may open. `doctor` itself may run as root, so trying would prove nothing.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::adapters::{System, read};
use crate::config::Config;

/// The shipped service gives its user this group too.
const SERVICE: (&str, &str) = ("portcullis", "dialout");

pub(super) struct Account {
    pub name: String,
    uid: u32,
    /// Every group on the box, and whether the user is in it.
    groups: Vec<(u32, String, bool)>,
}

impl Account {
    /// The owner of the state folder or, before the first start, the caller.
    pub fn of_daemon(system: &System, config: &Config) -> Self {
        let uid =
            config.state_dir.metadata().map_or(rustix::process::geteuid().as_raw(), |folder| folder.uid());
        let [users, groups] =
            ["etc/passwd", "etc/group"].map(|file| read(&system.path(file)).unwrap_or_default());
        let number = uid.to_string();
        let (name, own_group) = records(&users)
            .find(|[_, id, _]| *id == number)
            .map_or((&*number, ""), |[name, _, gid]| (name, gid));
        let group = |[group, gid, members]: [&str; 3]| {
            let is_in = gid == own_group
                || (name, group) == SERVICE
                || members.split(',').any(|member| member == name);
            Some((gid.parse().ok()?, group.to_owned(), is_in))
        };
        Self { name: name.into(), uid, groups: records(&groups).filter_map(group).collect() }
    }

    /// What to do, if the daemon may not read and write `path`.
    pub fn barred_from(&self, path: &Path) -> Option<String> {
        let file = path.metadata().ok().filter(|_| self.uid != 0)?;
        let group = self.groups.iter().find(|(gid, ..)| *gid == file.gid());
        let shift =
            if file.uid() == self.uid { 6 } else { 3 * u32::from(group.is_some_and(|(.., is_in)| *is_in)) };
        (file.mode() >> shift & 6 != 6).then(|| match group {
            Some((gid, group, false)) if *gid != 0 && file.mode() & 0o60 == 0o60 => {
                format!("Run `sudo usermod -aG {group} {}`, and restart the daemon.", self.name)
            }
            _ if path.starts_with("/dev") => {
                "Install udev/99-portcullis.rules, and run `sudo udevadm trigger`.".into()
            }
            _ => format!("Run `sudo chown {} {}`.", self.name, path.display()),
        })
    }
}

/// The first, third and fourth fields of each line of /etc/passwd or /etc/group.
fn records(text: &str) -> impl Iterator<Item = [&str; 3]> {
    text.lines().filter_map(|line| {
        let mut fields = line.split(':');
        Some([fields.next()?, fields.nth(1)?, fields.next().unwrap_or_default()])
    })
}
