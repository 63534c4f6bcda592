//! The rack as a Markdown document, with a Mermaid diagram of its links.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::Facts;
use super::facts::{same_device, same_port};
use crate::text::visible;

/// One cable. An end that is one of the box's hosts has that host's name.
#[derive(Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Link {
    pub from: String,
    pub from_port: String,
    pub to: String,
    pub to_port: String,
}

/// Each cable once, though both of its ends may report it.
pub fn links(hosts: &[Facts]) -> Vec<Link> {
    fn name(facts: &Facts) -> &str {
        facts.hostname.as_ref().unwrap_or(&facts.host)
    }
    // Names of the same device agree up to their first dot.
    let label = |name: &str| name.to_lowercase().split('.').next().map(String::from);
    let mut by_label = HashMap::<_, Vec<&Facts>>::new();
    hosts.iter().for_each(|facts| by_label.entry(label(name(facts))).or_default().push(facts));
    let (mut links, mut far_ports) = (Vec::new(), HashMap::<_, Vec<String>>::new());
    for (facts, neighbor) in hosts.iter().flat_map(|facts| facts.neighbors.iter().map(move |it| (facts, it)))
    {
        let mut alike = by_label.get(&label(&neighbor.name)).into_iter().flatten();
        let host = alike.find(|other| same_device(name(other), &neighbor.name));
        let (from, to) = (&facts.host, host.map_or(&neighbor.name, |other| &other.host));
        if !far_ports.get(&(to, from)).into_iter().flatten().any(|port| same_port(port, &neighbor.interface))
        {
            let (from_port, to_port) =
                (neighbor.interface.clone(), neighbor.port.clone().unwrap_or_default());
            far_ports.entry((from, to)).or_default().push(to_port.clone());
            links.push(Link { from: from.clone(), from_port, to: to.clone(), to_port });
        }
    }
    links
}

/// A device's words, with all that Markdown or Mermaid could act on written as an entity after `lead`.
fn escaped(text: &str, lead: &str) -> String {
    let entity = |c: char| match c {
        '"' | '#' | '&' | '<' | '>' | '[' | ']' | '\\' | '`' | '|' | '*' | '%' => {
            format!("{lead}{};", u32::from(c))
        }
        _ => c.into(),
    };
    visible(text).chars().map(entity).collect()
}

fn table<const N: usize>(heads: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let row = |cells: [String; N]| format!("| {} |\n", cells.map(|cell| escaped(&cell, "&#")).join(" | "));
    let body: String = rows.map(row).collect();
    if body.is_empty() { body } else { format!("\n| {} |\n|{}\n{body}", heads.join(" | "), "---|".repeat(N)) }
}

pub fn markdown(hosts: &[Facts]) -> String {
    let overview = hosts.iter().map(|it| {
        let host = Some(it.host.clone());
        [&host, &it.platform, &it.model, &it.serial, &it.version, &it.uptime]
            .map(|fact| fact.clone().unwrap_or_default())
    });
    let mut text = format!(
        "# Inventory\n{}",
        table(["Host", "Platform", "Model", "Serial", "Version", "Uptime"], overview)
    );
    let mut nodes: Vec<&str> = hosts.iter().map(|facts| facts.host.as_str()).collect();
    let (links, mut edges) = (links(hosts), String::new());
    for link in &links {
        let [from, to] = [&link.from, &link.to].map(|name| {
            nodes.iter().position(|node| node == name).unwrap_or_else(|| {
                nodes.push(name);
                nodes.len() - 1
            })
        });
        edges += &format!(
            "  n{from} ---|\"{} - {}\"| n{to}\n",
            escaped(&link.from_port, "#"),
            escaped(&link.to_port, "#")
        );
    }
    text += "\n## Links\n\n```mermaid\ngraph LR\n";
    text.extend(nodes.iter().enumerate().map(|(n, name)| format!("  n{n}[\"{}\"]\n", escaped(name, "#"))));
    text += &format!("{edges}```\n");
    for facts in hosts {
        let config = facts.config_version.map(|version| format!(" Configuration: version {version}."));
        text += &format!("\n## {}\n\nCollected {}.{}\n", facts.host, facts.time, config.unwrap_or_default());
        text.extend(
            facts
                .error
                .iter()
                .chain(&facts.problems)
                .map(|it| format!("\n- {}\n", escaped(&it.replace('`', "'"), "&#"))),
        );
        let interfaces = facts.interfaces.iter();
        let rows = interfaces
            .map(|it| [it.name.clone(), it.status.clone().unwrap_or_default(), it.addresses.join(", ")]);
        text += &table(["Interface", "Status", "Addresses"], rows);
    }
    text
}
