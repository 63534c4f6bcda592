//! Adding, changing and removing users.

use std::sync::Arc;

use russh::keys::PublicKey;
use tokio_util::sync::CancellationToken;

use crate::config::tag_of;
use crate::identity::{KeyInfo, Person, Role, User, UserInfo, public_keys};
use crate::limits::keeps_at_most;
use crate::ops::Core;
use crate::store::audit::Entry;
use crate::text::{check_name, quoted};
use crate::{Code, Result, clock};

const USERS: usize = 1000;
const KEYS_PER_USER: usize = 64;

/// What to set on a user. What is left out stays as it is.
#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UserChange {
    /// A new user is a viewer unless this says otherwise.
    pub role: Option<Role>,
    /// Names, globs or `tag:NAME`. A new user has those of the admin who adds them.
    pub hosts: Vec<String>,
    pub password: Option<String>,
    pub remove_password: bool,
    /// The text of `.pub` or `authorized_keys` files.
    pub ssh_keys: Vec<String>,
    /// Fingerprints or comments.
    pub remove_ssh_keys: Vec<String>,
}

/// A change whose password is hashed and whose keys are parsed.
struct Prepared {
    change: UserChange,
    password_hash: Option<String>,
    keys: Vec<PublicKey>,
}

impl Core {
    pub fn has_admin(&self) -> bool {
        self.0.users.all().iter().any(|user| user.role == Role::Admin)
    }

    /// Makes an admin of every host, unless there is an admin already. The caller has proved that whoever
    /// asks owns the box, and `via` tells the audit log how.
    pub async fn add_first_admin(&self, name: &str, change: UserChange, via: &str) -> Result<UserInfo> {
        if change.password.is_none() && change.ssh_keys.is_empty() {
            return Code::BadArgument
                .refuse("The first admin could not sign in.", "Give a password or an SSH key.");
        }
        let change = UserChange { role: Some(Role::Admin), hosts: vec!["*".into()], ..change };
        let (user, core) = (self.prepare(change).await?.new_user(name)?, self.clone());
        let entry = Entry::by_box("user.added").with("via", via);
        self.call(move |gate, _| {
            if core.has_admin() {
                return Code::Conflict.refuse("This box has an admin already.", "Sign in as that admin.");
            }
            core.has_room_for(&user)?;
            core.0.users.save(&mut gate.store, entry, user)
        })
        .await
    }

    pub async fn add_user(&self, person: &Person, name: &str, mut change: UserChange) -> Result<UserInfo> {
        person.must_be(Role::Admin)?;
        change.hosts = self.hosts_to_give(person, change.hosts)?;
        let (user, core) = (self.prepare(change).await?.new_user(name)?, self.clone());
        self.call_as(person, Role::Admin, move |gate, _, person| {
            core.has_room_for(&user)?;
            core.0.users.save(&mut gate.store, Entry::new("user.added", person.actor()), user)
        })
        .await
    }

    /// An admin gets the users they may manage. Anyone else gets only themselves.
    pub fn users(&self, person: &Person) -> Result<Vec<UserInfo>> {
        person.must_be(Role::Viewer)?;
        let shown = |user: &&Arc<User>| {
            user.name == person.name()
                || person.role() == Role::Admin && self.covers(person, &user.hosts).is_ok()
        };
        Ok(self.0.users.all().iter().filter(shown).map(|user| user.info()).collect())
    }

    /// Anything but adding a credential ends the user's sessions. Whoever has a password may replace their
    /// own; all else is for admins.
    pub async fn change_user(&self, person: &Person, name: &str, mut change: UserChange) -> Result<UserInfo> {
        let only_password = matches!(&change,
            UserChange { role: None, password: Some(_), remove_password: false, hosts, ssh_keys, remove_ssh_keys }
            if hosts.is_empty() && ssh_keys.is_empty() && remove_ssh_keys.is_empty());
        let own = |user: Arc<User>| user.name == person.name() && user.password_hash.is_some();
        let role = if only_password && self.0.users.named(name).is_some_and(own) {
            Role::Viewer
        } else {
            Role::Admin
        };
        person.must_be(role)?;
        if !change.hosts.is_empty() {
            change.hosts = self.hosts_to_give(person, change.hosts)?;
        }
        let (prepared, core, name) = (self.prepare(change).await?, self.clone(), name.to_owned());
        self.call_as(person, role, move |gate, _, person| {
            let old = core.user_under(person, &name)?;
            let new_password = prepared.password_hash.is_some().then_some(true);
            let mut new = prepared.applied_to(User::clone(&old))?;
            if !new.runs_the_box() {
                core.can_do_without(person, &old)?;
            }
            let sessions_stay = (old.role, &old.hosts) == (new.role, &new.hosts)
                && (old.password_hash.is_none() || old.password_hash == new.password_hash)
                && old.keys.iter().all(|key| new.has_key(key));
            if !sessions_stay {
                new.ended = CancellationToken::new();
            }
            let entry = Entry::new("user.changed", person.actor()).with("new_password", new_password);
            let info = core.0.users.save(&mut gate.store, entry, new)?;
            if !sessions_stay {
                old.ended.cancel();
                let _ = core.0.passes.save(&mut gate.store, None);
            }
            Ok(info)
        })
        .await
    }

    pub async fn remove_user(&self, person: &Person, name: &str) -> Result<()> {
        let (core, name) = (self.clone(), name.to_owned());
        self.call_as(person, Role::Admin, move |gate, _, person| {
            let user = core.user_under(person, &name)?;
            core.can_do_without(person, &user)?;
            core.0.users.remove(&mut gate.store, Entry::new("user.removed", person.actor()), &user)
        })
        .await
    }

    /// The limit to hosts for a user or an agent that `person` makes. With none given, it is their own.
    pub(in crate::ops) fn hosts_to_give(&self, person: &Person, hosts: Vec<String>) -> Result<Vec<String>> {
        if hosts.is_empty() {
            return Ok(person.hosts().to_vec());
        }
        let hosts: Vec<_> = hosts.iter().map(|selector| selector.trim().to_owned()).collect();
        self.covers(person, &hosts)?;
        // A name that matches nothing is a slip. A glob or a tag may be for later.
        let config = self.config();
        let is_slip = |selector: &&String| {
            let is_pattern =
                tag_of(selector).is_some() || selector.contains(['*', '?']) && !selector.contains(':');
            !is_pattern && !config.hosts.keys().any(|name| name.eq_ignore_ascii_case(selector))
        };
        match hosts.iter().find(is_slip) {
            Some(slip) => Code::NotFound.refuse(
                format!("There is no host {}.", quoted(slip)),
                "Give names from the config, globs, or tag:NAME.",
            ),
            None => Ok(hosts),
        }
    }

    /// Refuses unless `person` has every host that `selectors` pick. A glob or a tag may pick more later, so it
    /// must be one of their own.
    pub(in crate::ops) fn covers(&self, person: &Person, selectors: &[String]) -> Result<()> {
        let covered = |selector: &String| {
            person.hosts().iter().any(|own| own.eq_ignore_ascii_case(selector))
                || self.rack().config_for(&person.into(), selector).is_ok()
        };
        if person.sees_everything() || selectors.iter().all(covered) {
            return Ok(());
        }
        Code::Forbidden.refuse(
            format!("That reaches beyond your own hosts, which are {}.", quoted(&person.hosts().join(","))),
            "Ask an admin who has every host.",
        )
    }

    fn user_under(&self, person: &Person, name: &str) -> Result<Arc<User>> {
        let user = self.0.users.named(name).ok_or_else(|| {
            Code::NotFound
                .because(format!("There is no user {}.", quoted(name)), "See `portcullis user list`.")
        })?;
        self.covers(person, &user.hosts).map(|()| user)
    }

    fn has_room_for(&self, user: &User) -> Result<()> {
        match self.0.users.named(&user.name) {
            Some(old) => Code::Conflict.refuse(
                format!("There is already a user `{}`.", old.name),
                format!("Pick another name, or use `portcullis user set {}`.", old.name),
            ),
            None => keeps_at_most("The box", self.0.users.all().len() + 1, USERS, "users"),
        }
    }

    fn can_do_without(&self, person: &Person, user: &User) -> Result<()> {
        let another = |other: &Arc<User>| other.name != user.name && other.runs_the_box();
        if person.is_local() || !user.runs_the_box() || self.0.users.all().iter().any(another) {
            return Ok(());
        }
        Code::Conflict.refuse(
            format!("{} is the last admin who has every host and can sign in.", user.name),
            "Add another first, or do this on the box itself.",
        )
    }

    async fn prepare(&self, mut change: UserChange) -> Result<Prepared> {
        let keys = change.ssh_keys.iter().map(|text| public_keys(text)).collect::<Result<Vec<_>>>()?.concat();
        keeps_at_most("The user", keys.len(), KEYS_PER_USER, "SSH keys")?;
        let password_hash = match change.password.take() {
            Some(password) => Some(self.0.door.hash(password).await?),
            None => None,
        };
        Ok(Prepared { change, password_hash, keys })
    }
}

impl Prepared {
    fn new_user(self, name: &str) -> Result<User> {
        check_name("a user", name.trim())?;
        self.applied_to(User {
            name: name.trim().into(),
            role: Role::Viewer,
            hosts: Vec::new(),
            password_hash: None,
            keys: Vec::new(),
            created_ms: clock::now_ms(),
            ended: CancellationToken::new(),
        })
    }

    fn applied_to(self, mut user: User) -> Result<User> {
        let Self { change, password_hash, keys } = self;
        user.role = change.role.unwrap_or(user.role);
        user.hosts = if change.hosts.is_empty() { user.hosts } else { change.hosts };
        user.password_hash = password_hash.or(user.password_hash.filter(|_| !change.remove_password));
        for unwanted in change.remove_ssh_keys.iter().map(|unwanted| unwanted.trim()) {
            let is_it = |key: &mut PublicKey| {
                let key = KeyInfo::from(&*key);
                !unwanted.is_empty() && (key.fingerprint == unwanted || key.comment == unwanted)
            };
            if user.keys.extract_if(.., is_it).count() == 0 {
                return Code::NotFound.refuse(
                    format!("{} has no key {}.", user.name, quoted(unwanted)),
                    "Give a fingerprint or a comment from `portcullis user list`.",
                );
            }
        }
        for key in keys {
            if !user.has_key(&key) {
                user.keys.push(key);
            }
        }
        keeps_at_most("The user", user.keys.len(), KEYS_PER_USER, "SSH keys").map(|()| user)
    }
}
