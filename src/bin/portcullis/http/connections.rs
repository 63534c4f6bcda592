//! The cap on open connections. A full listener turns nobody away: it closes a connection of whoever
//! holds the most, and all clients that have shown no credential count as one. Answers that wait
//! for slow clients are capped in the same way.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// For each listener.
const MAX_CONNECTIONS: usize = 256;
/// What the large answers of one listener may hold, until their clients have taken them.
const MAX_UNSENT: usize = 48 << 20;
const SMALL_ANSWER: usize = 64 << 10;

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
    unsent: usize,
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
            table.evict(|_, _| true);
        }
        let (id, evicted) = (table.next, CancellationToken::new());
        table.next += 1;
        table.open.insert(id, Entry { address, name: None, unsent: 0, evicted: evicted.clone() });
        Place { connections: self.clone(), id, evicted }
    }
}

impl Table {
    /// Of the connections that count, closes the oldest of whoever has the most. Returns whether there was one.
    fn evict(&mut self, counts: impl Fn(u64, &Entry) -> bool) -> bool {
        let counted = self.open.iter().filter(|(id, entry)| counts(**id, entry));
        let greediest = largest_group(counted, |entry| &entry.name);
        let victim = largest_group(greediest, |entry| entry.address).first().map(|(id, _)| **id);
        victim.and_then(|id| self.open.remove(&id)).inspect(|entry| entry.evicted.cancel()).is_some()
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

    /// The same bytes, counted against `MAX_UNSENT` until they are dropped.
    pub fn until_sent(&self, bytes: Bytes) -> Bytes {
        if bytes.len() <= SMALL_ANSWER {
            return bytes;
        }
        let mut table = self.connections.0.lock();
        table.open.entry(self.id).and_modify(|entry| entry.unsent += bytes.len());
        while table.open.values().map(|entry| entry.unsent).sum::<usize>() > MAX_UNSENT
            && table.evict(|id, entry| id != self.id && entry.unsent > 0)
        {}
        Bytes::from_owner(Unsent(bytes, self.clone()))
    }

    /// Runs `conversation` unless the place is needed first, and then gives the place up.
    pub async fn hold<T>(&self, conversation: impl Future<Output = T>) -> Option<T> {
        let outcome = self.evicted.run_until_cancelled(conversation).await;
        self.connections.0.lock().open.remove(&self.id);
        outcome
    }
}

struct Unsent(Bytes, Place);

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        let Self(bytes, place) = self;
        place.connections.0.lock().open.entry(place.id).and_modify(|entry| entry.unsent -= bytes.len());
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

    #[test]
    fn answers_that_are_not_taken_close_only_their_own_clients_connections() {
        let (connections, answer) = (Connections::default(), Bytes::from(vec![0; MAX_UNSENT / 4]));
        let places = ["slow", "stalled", "stalled", "stalled", "stalled"].map(|name| {
            let place = connections.admit(address(1));
            place.known_as(name);
            place
        });
        (0..9).for_each(|_| drop(places[0].until_sent(answer.clone())));
        let _unsent = places.each_ref().map(|place| place.until_sent(answer.clone()));
        let closed = places.each_ref().map(|place| place.evicted.is_cancelled());
        assert_eq!(closed, [false, true, false, false, false]);
    }

    #[tokio::test]
    async fn a_finished_connection_frees_its_place() {
        let connections = Connections::default();
        assert_eq!(connections.admit(address(1)).hold(async { 7 }).await, Some(7));
        assert!(connections.0.lock().open.is_empty());
    }
}
