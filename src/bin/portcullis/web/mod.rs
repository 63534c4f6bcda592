//! The web page, and the JSON API that it shares with scripts.

mod call;
mod console;
mod history;
mod hosts;
mod jobs;
mod live;
mod openapi;
mod page;
mod requests;
mod session;
mod settings;
mod socket;
mod table;

use axum::Router;
use portcullis::Core;
use portcullis::identity::Person;

use crate::serve::Daemon;
use crate::tls::{self, Certificates};
use table::Api;

pub fn routes(core: Core, tls: Option<Certificates>) -> Router {
    let mut api = Api::new(core, tls);
    session::routes(&mut api);
    live::routes(&mut api);
    hosts::routes(&mut api);
    console::routes(&mut api);
    requests::routes(&mut api);
    history::routes(&mut api);
    jobs::routes(&mut api);
    settings::routes(&mut api);
    api.into_router().merge(page::routes())
}

/// The link that makes the first admin, at each address of the box, best first.
pub fn setup_links(daemon: &Daemon, person: &Person) -> portcullis::Result<Vec<String>> {
    let token = daemon.core.setup_token(person)?;
    let secure = daemon.listen.https.into_iter().flat_map(tls::addresses).map(|at| format!("https://{at}"));
    let plain = daemon.listen.http.map(|at| format!("http://{at}"));
    Ok(secure.chain(plain).map(|site| format!("{site}/#/setup/{token}")).collect())
}
