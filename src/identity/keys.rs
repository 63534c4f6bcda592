//! SSH keys: people's public ones, from text as they save it, and new private ones.

use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::{Algorithm, HashAlg, PrivateKey, PublicKey};
use serde::Serialize;

use crate::limits::at_most;
use crate::text::{quoted, random};
use crate::{Code, Result};

pub const KEY_FILE_BYTES: usize = 256 << 10;
const LEAST_RSA_BITS: u32 = 2048;

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct KeyInfo {
    pub algorithm: String,
    pub fingerprint: String,
    pub comment: String,
}

impl From<&PublicKey> for KeyInfo {
    fn from(key: &PublicKey) -> Self {
        Self {
            algorithm: key.algorithm().to_string(),
            fingerprint: key.fingerprint(HashAlg::Sha256).to_string(),
            comment: key.comment().as_str_lossy().into(),
        }
    }
}

pub fn new_private_key() -> Result<PrivateKey> {
    Ok(Ed25519Keypair::from_seed(&random()?).into())
}

/// One key on each line, as in a `.pub` or `authorized_keys` file. No message repeats a key's text.
pub fn public_keys(text: &str) -> Result<Vec<PublicKey>> {
    at_most("The key file", text.len(), KEY_FILE_BYTES, "bytes")?;
    let other_forms = [
        (
            "PuTTY-User-Key-File",
            "a PuTTY private key",
            "In PuTTYgen, copy the public key for authorized_keys.",
        ),
        ("PRIVATE KEY-----", "a private key", "Give the .pub file, or make it with `ssh-keygen -y -f FILE`."),
        ("BEGIN SSH2 PUBLIC KEY", "a key as PuTTY saves it", "Convert it with `ssh-keygen -i -f FILE`."),
    ];
    if let Some((_, form, next)) = other_forms.into_iter().find(|(sign, ..)| text.contains(sign)) {
        return Code::BadArgument.refuse(format!("That is {form}, not an OpenSSH public key."), next);
    }
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    let lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    let keys: Vec<_> = lines.map(|(line, number)| public_key(line, number)).collect::<Result<_>>()?;
    if keys.is_empty() {
        return Code::BadArgument
            .refuse("There is no key in that.", "Give a file such as ~/.ssh/id_ed25519.pub.");
    }
    Ok(keys)
}

fn public_key(line: &str, number: usize) -> Result<PublicKey> {
    let refuse = |problem: &str, next| Code::BadArgument.refuse(format!("Line {number} {problem}."), next);
    let words: Vec<_> = line.split_whitespace().collect();
    let parse = |words: &[&str]| PublicKey::from_openssh(&words.join(" ")).ok();
    let Some(key) = parse(&words) else {
        // Dropping an option such as `from=` would let the key in more widely than its line says.
        return if words.windows(2).skip(1).take(64).any(|pair| parse(pair).is_some()) {
            refuse("has options before its key, which this box does not apply", "Take them off.")
        } else {
            refuse("is not an OpenSSH public key", "A key is one line that starts like `ssh-ed25519 AAAA`.")
        };
    };
    let next = "Make one with `ssh-keygen -t ed25519`.";
    match (key.algorithm(), key.key_data().rsa()) {
        (_, Some(rsa)) if rsa.key_size() < LEAST_RSA_BITS => {
            refuse(&format!("is an RSA key of fewer than {LEAST_RSA_BITS} bits"), next)
        }
        (kind @ (Algorithm::Dsa | Algorithm::Other(_)), _) => {
            refuse(&format!("is of the type {}, which cannot sign in here", quoted(kind.as_str())), next)
        }
        _ => Ok(key),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_keys_come_out_however_the_file_is_laid_out() {
        let mut dice = fastrand::Rng::with_seed(7);
        let key = |seed| PrivateKey::from(Ed25519Keypair::from_seed(&[seed; 32])).public_key().clone();
        let keys: Vec<_> = (0..4).map(key).collect();
        for _ in 0..200 {
            let mut any = |choices: &[&'static str]| *dice.choice(choices).unwrap();
            let mut text = any(&["", "\u{feff}"]).to_owned();
            for key in &keys {
                text += any(&["", "\n", "# note\r\n", " \t", "\u{a0}"]);
                text += &key.to_openssh().unwrap().replace(' ', any(&[" ", "\t", "   "]));
                text += any(&["", " ", " ann@desk", " clé de 東京 # 2"]);
                text += any(&["\n", "\r\n"]);
            }
            let read = public_keys(&text).unwrap();
            assert!(
                read.iter().map(PublicKey::key_data).eq(keys.iter().map(PublicKey::key_data)),
                "{text:?}"
            );
        }
    }
}
