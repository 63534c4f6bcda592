//! The cap on open connections. A full listener turns nobody away: it closes a connection of whoever
//! holds the most, and all clients that have shown no credential count as one.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// For each listener. Two of them stay well inside the usual limit of 1024 descriptors.
const MAX_CONNECTIONS: usize = 256;

#[derive(Clone, Default)]
pub struct Connections(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    next: u64,
    /// Oldest first.
    open: BTreeMap<u64, Entry>,
}

struct Entry {
    address: IpAddr,
    name: Option<String>,
    evicted: CancellationToken,
}

/// One connection's place in the table.
#[derive(Clone)]
pub struct Place {
    connections: Connections,
    id: u64,
    evicted: CancellationToken,
}

impl Connections {
    pub fn admit(&self, address: IpAddr) -> Place {
        let mut table = self.0.lock();
        if table.open.len() >= MAX_CONNECTIONS {
            let greediest = largest_group(table.open.iter(), |entry| &entry.name);
            let victim = largest_group(greediest, |entry| entry.address).first().map(|(id, _)| **id);
            victim.and_then(|id| table.open.remove(&id)).inspect(|entry| entry.evicted.cancel());
        }
        let (id, evicted) = (table.next, CancellationToken::new());
        table.next += 1;
        table.open.insert(id, Entry { address, name: None, evicted: evicted.clone() });
        Place { connections: self.clone(), id, evicted }
    }
}

/// Keeps the order of `entries`. Of equal groups, the one with the oldest connection.
fn largest_group<'a, K: Eq + Hash>(
    entries: impl IntoIterator<Item = (&'a u64, &'a Entry)>,
    key: impl Fn(&'a Entry) -> K,
) -> Vec<(&'a u64, &'a Entry)> {
    let mut groups: HashMap<K, Vec<_>> = HashMap::new();
    for (id, entry) in entries {
        groups.entry(key(entry)).or_default().push((id, entry));
    }
    let rank = |group: &Vec<(&u64, _)>| (usize::MAX - group.len(), group.first().map(|(id, _)| **id));
    groups.into_values().min_by_key(rank).unwrap_or_default()
}

impl Place {
    pub fn known_as(&self, name: &str) {
        if let Some(entry) = self.connections.0.lock().open.get_mut(&self.id) {
            entry.name.get_or_insert_with(|| name.to_owned());
        }
    }

    /// Runs `conversation` unless the place is needed first, and then gives the place up.
    pub async fn hold<T>(&self, conversation: impl Future<Output = T>) -> Option<T> {
        let outcome = self.evicted.run_until_cancelled(conversation).await;
        self.connections.0.lock().open.remove(&self.id);
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(last: usize) -> IpAddr {
        [0x2001, 0xdb8, 0, 0, 0, 0, 0, last as u16].into()
    }

    #[test]
    fn a_flood_from_one_address_closes_only_its_own_connections() {
        let connections = Connections::default();
        let newcomer = connections.admit(address(1));
        let flood: Vec<_> = (0..600).map(|_| connections.admit(address(2))).collect();
        assert!(!newcomer.evicted.is_cancelled());
        assert_eq!(flood.iter().filter(|place| !place.evicted.is_cancelled()).count(), MAX_CONNECTIONS - 1);
    }

    #[test]
    fn strangers_from_many_addresses_do_not_close_a_known_clients_connections() {
        let connections = Connections::default();
        let known: Vec<_> = (0..32).map(|_| connections.admit(address(0))).collect();
        known.iter().for_each(|place| place.known_as("agent"));
        for stranger in 1..600 {
            connections.admit(address(stranger));
        }
        assert!(known.iter().all(|place| !place.evicted.is_cancelled()));
    }

    #[test]
    fn one_known_client_cannot_fill_the_listener_against_others() {
        let connections = Connections::default();
        let newcomer = connections.admit(address(1));
        (0..600).for_each(|_| connections.admit(address(1)).known_as("greedy"));
        assert!(!newcomer.evicted.is_cancelled());
    }

    #[tokio::test]
    async fn a_finished_connection_frees_its_place() {
        let connections = Connections::default();
        assert_eq!(connections.admit(address(1)).hold(async { 7 }).await, Some(7));
        assert!(connections.0.lock().open.is_empty());
    }
}
