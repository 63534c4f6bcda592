//! The start of a session that was opened for an action.

use super::session::{Session, Step};
use super::{End, Errand, Wire};
use crate::dialect::reader::Sign;

/// Waits for the device to speak, and says whether the box has a secret for what it shows. Nothing is sent.
pub async fn arrive(wire: &mut impl Wire, errand: &Errand) -> Result<bool, End> {
    let mut session = Session::new(wire, errand);
    let view = session.first_look().await?;
    session.reader().accept(&view);
    Ok(match view.sign {
        Sign::Prompt => errand.accounts.enable.is_some(),
        _ => errand.accounts.main.is_some() && session.is_own_login(&view, false),
    })
}

/// Logs in and raises the privilege. The clearance is held against the prompt that this leads to, since
/// those on the way are no places that an approver saw.
pub async fn get_in(wire: &mut impl Wire, errand: &Errand) -> Step<()> {
    let mut session = Session::new(wire, errand);
    let view = session.first_look().await?;
    session.ready_from(view).await.map(drop)
}
