//! An agent asks for a device on the network to become a host.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{Address, Revision};
use crate::gate::{Ask, Proposal, Protocol};
use crate::identity::{Agent, Person};
use crate::limits::{NAME_BYTES, at_most};
use crate::ops::{Asking, Core, RequestResult, blocking};
use crate::text::{check_name, quoted};
use crate::{Code, Result};

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ProposeHost {
    /// What the host is to be called: letters, digits, dots, dashes and underscores.
    pub name: String,
    /// Its SSH address, such as "192.0.2.10" or "sw1.example.net:22". Give this or `telnet`.
    pub ssh: Option<String>,
    /// Its telnet address.
    pub telnet: Option<String>,
    /// The account on the device. SSH needs one.
    pub user: Option<String>,
    #[serde(flatten)]
    pub asking: Asking,
}

impl Core {
    pub async fn propose_host(&self, agent: &Agent, mut call: ProposeHost) -> Result<RequestResult> {
        // Checking it takes a reading of the config file, which a caller over its rate does not get.
        self.count_call(agent)?;
        let asking = std::mem::take(&mut call.asking);
        let proposal = self.weighed(agent, call).await?;
        self.submit_for(agent, asking, Ask::Propose(proposal)).await
    }

    async fn weighed(&self, agent: &Agent, call: ProposeHost) -> Result<Proposal> {
        let proposal = proposal(call)?;
        let (config, edit) = (self.config(), proposal.edit());
        if config.hosts.keys().any(|name| name.eq_ignore_ascii_case(&proposal.name)) {
            let problem = format!("The name {} is taken.", quoted(&proposal.name));
            return Code::Conflict.refuse(problem, "Use the host from list_hosts, or pick another name.");
        }
        let _turn = self.0.searches.acquire().await;
        let after =
            blocking(move || Revision::new(&config.path, None, &[edit])).await.map_err(|refusal| {
                // A mistake in the file is quoted, and the file is not for agents.
                tracing::warn!("the host that an agent proposed cannot be added: {refusal}");
                refusal
                    .code
                    .because("The box's config cannot take this host.", "Ask a person to see the box's log.")
            })?;
        let agent = agent.clone();
        self.call(move |gate, now| gate.weigh(now, &agent, proposal, &after.config)).await
    }

    /// The name, as it was proposed, of a host that waits for approval.
    pub(in crate::ops) async fn proposed_host(&self, person: &Person, name: &str) -> Result<Option<String>> {
        let name = name.trim().to_owned();
        let found = self.call(move |gate, _| Ok(gate.proposal_of(&name).map(|(_, host)| host.name.clone())));
        Ok(found.await?.filter(|_| person.sees_everything()))
    }
}

fn proposal(ProposeHost { name, ssh, telnet, user, .. }: ProposeHost) -> Result<Proposal> {
    let name = name.trim().to_owned();
    check_name("a host", &name)?;
    let user = user.map(|user| user.trim().to_owned()).filter(|user| !user.is_empty());
    at_most("`user`", user.as_ref().map_or(0, String::len), NAME_BYTES, "bytes")?;
    let (protocol, address, port) = match (ssh, telnet) {
        (Some(address), None) => (Protocol::Ssh, address, Address::SSH_PORT),
        (None, Some(address)) => (Protocol::Telnet, address, Address::TELNET_PORT),
        _ => {
            return Code::BadArgument
                .refuse("This takes either `ssh` or `telnet`.", "Give exactly one of them.");
        }
    };
    // It is typed at a login prompt, and a wrong address could make that any prompt.
    let is_plain = |user: &str| user.chars().all(|c| c.is_ascii_alphanumeric() || "._-@+:\\/".contains(c));
    if !user.as_deref().map_or(protocol == Protocol::Telnet, is_plain) {
        return Code::BadArgument
            .refuse("`user` is missing, or is not an account's name.", "Give the name alone.");
    }
    let address = Address::parse(&address, Some(port))
        .map_err(|why| Code::BadArgument.because(why, "Nothing was proposed."))?;
    Ok(Proposal {
        name,
        protocol,
        address: address.to_string(),
        user,
        why: String::new(),
        widens: Vec::new(),
    })
}
