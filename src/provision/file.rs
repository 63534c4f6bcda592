//! The set-up file: what it may hold, and the checks on it.

use std::net::IpAddr;
use std::path::Path;

use russh::keys::PublicKey;
use serde::{Deserialize, Serialize};

use crate::config::{Panel, Problem, Source};
use crate::identity::{password, public_keys};
use crate::text::{check_name, quoted};

/// What is left out stays as it is on the box. A table that is given replaces all of its kind.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    pub name: Option<String>,
    pub ntp: Option<Vec<String>>,
    pub ethernet: Option<Link>,
    pub usb_ethernet: Option<Link>,
    pub wifi: Option<Wifi>,
    pub admin: Option<Admin>,
    pub panel: Option<toml::Table>,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Link {
    /// `None` for DHCP.
    pub address: Option<String>,
    pub gateway: Option<String>,
    pub dns: Vec<String>,
}

/// With no `ssid`, Wi-Fi is off.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Wifi {
    pub ssid: Option<String>,
    #[serde(skip_serializing)]
    pub password: Option<String>,
    pub country: Option<String>,
    pub address: Option<String>,
    pub gateway: Option<String>,
    pub dns: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Admin {
    pub name: Option<String>,
    pub ssh_key: Option<String>,
    #[serde(skip_serializing)]
    pub password: Option<String>,
    pub shell: bool,
}

impl Setup {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let advice = "Save a copy of portcullis-setup.example.toml under this name.";
        let mut source = Source::read_advising(path, advice, advice)?;
        if source.text().starts_with("{\\rtf") {
            return Err(source
                .at(&[], "this is rich text. In TextEdit choose Format, Make Plain Text, and save again."));
        }
        // TextEdit curls quotes as they are typed, and text from a web page has hard spaces.
        if source.text().parse::<toml::Table>().is_err() {
            let plain =
                source.text().replace(['“', '”', '„'], "\"").replace(['‘', '’'], "'").replace('\u{a0}', " ");
            source = Source::new(path, &plain);
        }
        let mut setup: Self = source.deserialize()?;
        #[derive(Deserialize)]
        struct OnlyPanel {
            #[serde(rename = "panel")]
            _panel: Option<Panel>,
        }
        source.deserialize::<OnlyPanel>()?;
        setup.check().map_err(|(keys, message)| source.at(&keys, message))?;
        Ok(setup)
    }

    /// Also gives each value one spelling.
    fn check(&mut self) -> Checked {
        if let Some(name) = &mut self.name {
            *name = name.trim().to_ascii_lowercase().trim_end_matches(".local").into();
            if !is_label(name) {
                return wrong(&["name"], name, "a name for the box. Use up to 63 letters, digits and dashes");
            }
        }
        for server in self.ntp.iter_mut().flatten() {
            *server = server.trim().to_ascii_lowercase();
            if server.parse::<IpAddr>().is_err() && !server.trim_end_matches('.').split('.').all(is_label) {
                return wrong(&["ntp"], server, "the name or address of a time server");
            }
        }
        for (table, link) in [("ethernet", &mut self.ethernet), ("usb_ethernet", &mut self.usb_ethernet)] {
            link.as_mut().map_or(Ok(()), |link| link.check(table))?;
        }
        self.wifi.as_mut().map_or(Ok(()), Wifi::check)?;
        self.admin.as_mut().map_or(Ok(()), Admin::check)
    }
}

impl Link {
    fn check(&mut self, table: &'static str) -> Checked {
        self.address =
            self.address.take().map(|text| text.trim().to_ascii_lowercase()).filter(|text| text != "dhcp");
        let is_prefixed = |text: &&String| {
            let Some((address, length)) = text.split_once('/') else { return false };
            let bits = address.parse().map_or(0, |address: IpAddr| if address.is_ipv4() { 32 } else { 128 });
            length.parse().is_ok_and(|length: u8| (1..=bits).contains(&length))
        };
        if let Some(address) = self.address.as_ref().filter(|text| !is_prefixed(text)) {
            return wrong(
                &[table, "address"],
                address,
                "an address with its prefix length. Write it like \"192.0.2.5/24\", or \"dhcp\"",
            );
        }
        for (key, address) in
            self.gateway.iter_mut().map(|a| ("gateway", a)).chain(self.dns.iter_mut().map(|a| ("dns", a)))
        {
            *address = address.trim().to_ascii_lowercase();
            if address.parse::<IpAddr>().is_err() {
                return wrong(&[table, key], address, "an address. Write it like \"192.0.2.1\"");
            }
        }
        if self.gateway.is_some() && self.address.is_none() {
            return Err((
                vec![table, "gateway"],
                "a gateway needs a static `address`. Add one, or leave both to DHCP.".into(),
            ));
        }
        Ok(())
    }
}

impl Wifi {
    pub fn link(&self) -> Link {
        Link { address: self.address.clone(), gateway: self.gateway.clone(), dns: self.dns.clone() }
    }

    fn check(&mut self) -> Checked {
        let mut link = self.link();
        link.check("wifi")?;
        Link { address: self.address, gateway: self.gateway, dns: self.dns } = link;
        self.country = self.country.take().map(|code| code.trim().to_ascii_uppercase().replace("UK", "GB"));
        let is_code =
            |code: &String| code.len() == 2 && code.bytes().all(|letter| letter.is_ascii_uppercase());
        let (key, message) = match (&self.ssid, self.password.as_deref()) {
            (None, None) => return Ok(()),
            (ssid, _) if !ssid.as_ref().is_some_and(|ssid| (1..=32).contains(&ssid.len())) => {
                ("ssid", "`ssid` must be the network's name, of 1 to 32 bytes.")
            }
            (_, None) => ("password", "`password` is missing. For an open network write password = \"\"."),
            (_, Some(password)) if !matches!(password.len(), 0 | 8..=63) => {
                ("password", "a Wi-Fi password has 8 to 63 characters.")
            }
            _ if !self.country.as_ref().is_some_and(is_code) => (
                "country",
                "`country` must be two letters, such as \"DE\". It decides which channels are legal.",
            ),
            _ => return Ok(()),
        };
        Err((vec!["wifi", key], message.into()))
    }
}

impl Admin {
    pub fn name(&self) -> &str {
        self.name.as_deref().map_or("admin", str::trim)
    }

    pub fn keys(&self) -> crate::Result<Vec<PublicKey>> {
        self.ssh_key.as_deref().map_or(Ok(Vec::new()), public_keys)
    }

    fn check(&mut self) -> Checked {
        let at = |key| move |refusal: crate::Refusal| (vec!["admin", key], format!("in `{key}`: {refusal}"));
        check_name("a user", self.name()).map_err(at("name"))?;
        self.password.as_deref().map(password::hash).transpose().map_err(at("password"))?;
        if self.keys().map_err(at("ssh_key"))?.is_empty() && (self.shell || self.password.is_none()) {
            let message = "the admin needs an `ssh_key` or a `password`, and `shell` needs the key.";
            return Err((vec!["admin"], message.into()));
        }
        Ok(())
    }
}

/// A mistake is the path of its key, and what to say.
type Checked = Result<(), (Vec<&'static str>, String)>;

fn wrong(keys: &[&'static str], value: &str, wanted: &str) -> Checked {
    Err((keys.into(), format!("{} is not {wanted}.", quoted(value))))
}

fn is_label(name: &str) -> bool {
    (1..=63).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        && name.trim_matches('-') == name
}
