//! The commented config that `init` writes.

use std::path::{Path, PathBuf};

/// A first config, with a host for each of `adapters`. Nothing in it lets an agent act unasked.
pub fn template(state_dir: &Path, adapters: &[PathBuf]) -> String {
    let string = |path: &Path| toml::Value::from(path.to_string_lossy().as_ref()).to_string();
    let host = |(index, path): (usize, &PathBuf)| {
        format!("[hosts.port{}]\nserial = {}\nbaud = 9600\n\n", index + 1, string(path))
    };
    let hosts: String = adapters.iter().enumerate().map(host).collect();
    include_str!("template.toml").replace("@STATE_DIR@", &string(state_dir)).replace("@HOSTS@\n", &hosts)
}
