//! Passwords, kept as Argon2id hashes in the PHC format, which names its own parameters.

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};

use crate::limits::at_most;
use crate::text::random;
use crate::{Code, Result};

const LEAST_CHARACTERS: usize = 8;
const MOST_BYTES: usize = 1 << 10;

/// Takes a core and 19 MiB for tens of milliseconds, as `matches` does.
pub(crate) fn hash(password: &str) -> Result<String> {
    at_most("The password", password.len(), MOST_BYTES, "bytes")?;
    if password.chars().count() < LEAST_CHARACTERS || password.contains(char::is_control) {
        return Code::BadArgument.refuse(
            format!("A password is one line of at least {LEAST_CHARACTERS} characters."),
            "Choose another.",
        );
    }
    let hash = Argon2::default().hash_password_with_salt(password.as_bytes(), &random::<16>()?);
    hash.map(|hash| hash.to_string()).map_err(|error| {
        Code::Unavailable
            .because(format!("The password cannot be hashed: {error}."), "Check the free memory.")
    })
}

/// Takes as long without a `hash` as with one.
pub(crate) fn matches(password: &str, hash: Option<&str>) -> bool {
    match hash.and_then(|hash| PasswordHash::new(hash).ok()) {
        Some(hash) => Argon2::default().verify_password(password.as_bytes(), &hash).is_ok(),
        None => {
            let _ = std::hint::black_box(
                Argon2::default().hash_password_with_salt(password.as_bytes(), &[0; 16]),
            );
            false
        }
    }
}
