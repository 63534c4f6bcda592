//! What the box offers a device, best first.

use russh::client::{Config, GexParams};
use russh::keys::Algorithm;
use russh::{AlgorithmKind, Preferred, cipher, kex, mac};

use crate::text::{clip, visible};

/// The most that is quoted of what a device offers.
const OFFER_BYTES: usize = 600;

fn preferred(legacy: bool) -> Preferred {
    let mut all = Preferred::DEFAULT;
    // Elliptic curves go before the large groups, which take an old processor seconds.
    let groups = all.kex.iter().position(|name| *name == kex::DH_GEX_SHA256).unwrap_or(all.kex.len());
    let curves = [kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521];
    all.kex.to_mut().splice(groups..groups, curves);
    all.kex.to_mut().extend([kex::DH_G16_SHA512, kex::DH_G18_SHA512]);
    all.cipher.to_mut().push(cipher::AES_128_GCM);
    all.key.to_mut().retain(|key| *key != Algorithm::Rsa { hash: None });
    if legacy {
        all.kex.to_mut().extend([kex::DH_G14_SHA1, kex::DH_GEX_SHA1, kex::DH_G1_SHA1]);
        all.key.to_mut().extend([Algorithm::Rsa { hash: None }, Algorithm::Dsa]);
        let cbc = [cipher::AES_256_CBC, cipher::AES_192_CBC, cipher::AES_128_CBC, cipher::TRIPLE_DES_CBC];
        all.cipher.to_mut().extend(cbc);
        all.mac.to_mut().extend([mac::HMAC_SHA1_ETM, mac::HMAC_SHA1]);
    }
    all
}

/// Asks for no host key of a type in `passed_over`.
pub(super) fn config(legacy: bool, passed_over: &[Algorithm]) -> Config {
    let mut preferred = preferred(legacy);
    let same = |a: &Algorithm, b: &Algorithm| a == b || a.clone().is_rsa() && b.clone().is_rsa();
    preferred.key.to_mut().retain(|key| !passed_over.iter().any(|passed| same(passed, key)));
    // Much gear has no group above 2048 bits, which is also OpenSSH's least.
    let gex = GexParams::new(2048, if legacy { 2048 } else { 3072 }, 8192).unwrap_or_default();
    let mut config = Config::default();
    (config.preferred, config.gex) = (preferred, gex);
    config
}

/// Says what the device offers, and whether `legacy_algorithms` would help.
pub(super) fn mismatch(kind: &AlgorithmKind, offered: &[String]) -> String {
    fn names<T: AsRef<str>>(list: &[T]) -> Vec<&str> {
        list.iter().map(AsRef::as_ref).collect()
    }
    let legacy = preferred(true);
    let (what, known) = match kind {
        AlgorithmKind::Kex => ("key exchanges", names(&legacy.kex)),
        AlgorithmKind::Key => ("host key types", names(&legacy.key)),
        AlgorithmKind::Cipher => ("ciphers", names(&legacy.cipher)),
        AlgorithmKind::Mac => ("MACs", names(&legacy.mac)),
        AlgorithmKind::Compression => ("kinds of compression", Vec::new()),
    };
    let is_marker = |name: &&str| name.starts_with("ext-info-") || name.starts_with("kex-strict-");
    let offered: Vec<_> = names(offered).into_iter().filter(|name| !is_marker(name)).collect();
    let next = match offered.iter().any(|name| known.contains(name)) {
        true => "for old gear, set `legacy_algorithms = true` on this host",
        false => "the box has none of them, even with `legacy_algorithms`, so turn on another on the device",
    };
    format!("it offers only the {what} {}; {next}", visible(clip(&offered.join(", "), OFFER_BYTES)))
}
