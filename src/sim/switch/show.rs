//! The output of `show` commands, worked out from the running configuration and the cabling.

use super::Switch;
use super::config::Section;
use super::data::Rows;
use crate::sim::text::{Facts, facts, fill};

fn fact<'a>(facts: &'a Facts, name: &str) -> &'a str {
    facts.get(name).map_or("", String::as_str)
}

impl Switch {
    pub(super) fn interfaces(&self) -> Vec<Facts> {
        let all = self.running.all("interface").enumerate();
        all.map(|(index, (name, section))| self.interface(index, name, section)).collect()
    }

    fn interface(&self, index: usize, name: &str, section: &Section) -> Facts {
        let cable = self.data.cables.get(name);
        let (status, protocol, link) = if section.get("shutdown").is_some() {
            ("administratively down", "down", "disabled")
        } else if cable.is_some() || !self.data.is_port(name) {
            ("up", "up", "connected")
        } else {
            ("down", "down", "notconnect")
        };
        let setting = |key: &str, negotiated: &str| match section.get(key) {
            None | Some("auto") if protocol == "up" => format!("a-{negotiated}"),
            value => value.unwrap_or("auto").to_owned(),
        };
        let number = name.trim_start_matches(char::is_alphabetic);
        let trunk = section.get("switchport mode") == Some("trunk");
        let access_vlan = section.get("switchport access vlan").unwrap_or("1");
        let address = section.get("ip address").and_then(|rest| rest.split(' ').next());
        let seconds = if protocol == "up" { (self.now - self.booted) / 1000 } else { 0 };
        let packets = seconds * (7 + index as i64 % 5);
        let mut row = facts([
            ("name", &name),
            ("short", &format!("{name:.2}{number}")),
            ("number", &number),
            ("description", &section.get("description").unwrap_or_default()),
            ("status", &status),
            ("brief", &status.replace("istratively", "")),
            ("protocol", &protocol),
            ("link", &link),
            ("vlan", &if trunk { "trunk" } else { access_vlan }),
            ("access-vlan", &access_vlan),
            ("duplex", &setting("duplex", "full")),
            ("speed", &setting("speed", "1000")),
            ("address", &address.unwrap_or("unassigned")),
            ("method", &if address.is_some() { "NVRAM" } else { "unset" }),
            ("mac", &format!("0000.5e00.53{:02x}", index % 128)),
            ("packets", &packets),
            ("bytes", &(packets * 412)),
        ]);
        row.extend(cable.cloned().unwrap_or_default());
        row
    }

    fn rows(&self, over: Rows) -> Vec<Facts> {
        let mut rows = self.interfaces();
        rows.retain(|row| match over {
            Rows::Interfaces => true,
            Rows::Ports | Rows::Vlans => self.data.is_port(fact(row, "name")),
            Rows::Links => fact(row, "protocol") == "up" && row.contains_key("peer-mac"),
            Rows::Neighbors => fact(row, "protocol") == "up" && row.contains_key("peer"),
        });
        if !matches!(over, Rows::Vlans) {
            return rows;
        }
        let mut vlans: Vec<_> = self.running.all("vlan").map(|(id, vlan)| (id, vlan.get("name"))).collect();
        vlans.push(("1", Some("default")));
        vlans.sort_by_key(|(id, _)| (id.len(), *id));
        let row = |(id, name): (&str, Option<&str>)| {
            let members = rows.iter().filter(|port| fact(port, "vlan") == id);
            let members: Vec<_> = members.map(|port| fact(port, "short")).collect();
            let lines: Vec<_> = members.chunks(3).map(|line| line.join(", ")).collect();
            let name = name.map_or_else(|| format!("VLAN{id:0>4}"), String::from);
            facts([("id", &id), ("name", &name), ("ports", &lines.join(&format!("\n{:48}", "")))])
        };
        vlans.into_iter().map(row).collect()
    }

    /// A table from the data files: all its rows, or that of one interface.
    pub(super) fn table(&self, name: &str, only: Option<&str>) -> String {
        let Some(table) = self.data.tables.get(name) else { return String::new() };
        let mut rows = self.rows(table.over);
        rows.retain(|row| only.is_none_or(|name| fact(row, "name") == name));
        let body: String = rows.iter().map(|row| fill(&table.row, row)).collect();
        format!("{}{body}{}", table.head, fill(&table.foot, &facts([("count", &rows.len())])))
    }

    pub(super) fn listing(&self, name: &str, config: &dyn ToString) -> String {
        let config = config.to_string();
        self.text(name, facts([("count", &config.len()), ("lines", &config)]))
    }

    pub(super) fn running_config(&self, interface: Option<&str>) -> String {
        let Some(name) = interface else { return self.listing("running", &self.running) };
        let section = self.running.all("interface").find(|(found, _)| *found == name);
        self.listing("running", &section.map(|(_, section)| section.to_string()).unwrap_or_default())
    }

    /// Whether an address is the switch's own, or lies behind a live link.
    pub(super) fn reaches(&self, address: &str) -> bool {
        self.interfaces().iter().filter(|row| fact(row, "protocol") == "up").any(|row| {
            fact(row, "address") == address || fact(row, "reaches").split(' ').any(|far| far == address)
        })
    }
}

/// Applies `| KIND PATTERN`. `None` if the pattern is not a regular expression.
pub(super) fn filter(output: &str, words: &[String]) -> Option<String> {
    let [kind, pattern] = words else { return None };
    let pattern = regex::Regex::new(&pattern.replace('_', r"(?:^|$|[ ,_])")).ok()?;
    let (mut begun, mut in_section) = (false, false);
    let keep = |line: &&str| {
        let found = pattern.is_match(line);
        begun |= found;
        in_section = if line.starts_with(' ') { in_section } else { found };
        match kind.as_str() {
            "exclude" => !found,
            "begin" => begun,
            "section" => found || in_section,
            _ => found,
        }
    };
    Some(output.lines().filter(keep).flat_map(|line| [line, "\n"]).collect())
}
