//! Ready-to-paste set-up for each MCP client.

use std::fmt;

use serde::Serialize;
use serde_json::json;

use crate::tls::Trust;

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Snippet {
    pub client: &'static str,
    /// Where `text` goes, and how the client comes to trust the box.
    pub how: String,
    /// Exactly what to paste.
    pub text: String,
}

impl fmt::Display for Snippet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}\n\n{}", self.client, self.how, self.text)
    }
}

/// `url` is the whole address of `/mcp`. `trust` is absent for plain HTTP on loopback.
pub fn setup(url: &str, token: &str, trust: Option<&Trust>) -> Vec<Snippet> {
    // Named after the CA, so that the files of several boxes can lie side by side.
    let ca_file =
        trust.map(|trust| format!("~/.portcullis/ca-{:.8}.pem", trust.pin.trim_start_matches("sha256:")));
    let start = |variable: &str, program: &str| match &ca_file {
        Some(file) => format!(", then start it with `{variable}={file} {program}`"),
        None => String::new(),
    };
    let node = |program| start("NODE_EXTRA_CA_CERTS", program);
    let bearer = format!("Bearer {token}");
    let headers = json!({ "Authorization": bearer });
    let mut arguments = vec!["bridge", url];
    arguments.extend(trust.iter().flat_map(|trust| ["--pin", &trust.pin]));
    let bridge = json!({ "command": "portcullis", "args": arguments, "env": { "PORTCULLIS_TOKEN": token } });

    let certificate = trust.zip(ca_file.as_ref()).map(|(trust, file)| Snippet {
        client: "Certificate",
        how: "run this first on the agent's machine (the bridge does not need it)".to_owned(),
        text: format!("mkdir -p ~/.portcullis && cat > {file} <<'EOF'\n{}EOF", trust.pem),
    });
    let clients = [
        Snippet {
            client: "Claude Code",
            how: format!("run this{}", node("claude")),
            text: format!(
                "claude mcp add --transport http --scope user portcullis {} --header {}",
                quoted(url),
                quoted(&format!("Authorization: {bearer}"))
            ),
        },
        Snippet {
            client: "Codex",
            how: format!("add this to ~/.codex/config.toml{}", start("CODEX_CA_CERTIFICATE", "codex")),
            text: format!(
                "[mcp_servers.portcullis]\nurl = {}\nhttp_headers = {{ Authorization = {} }}",
                toml::Value::from(url),
                toml::Value::from(bearer.as_str())
            ),
        },
        Snippet {
            client: "Cursor",
            how: format!("add this to ~/.cursor/mcp.json{}", node("cursor")),
            text: format!(
                "{:#}",
                json!({ "mcpServers": { "portcullis": { "url": url, "headers": headers } } })
            ),
        },
        Snippet {
            client: "VS Code",
            how: format!("add this under \"MCP: Open User Configuration\"{}", node("code")),
            text: format!(
                "{:#}",
                json!({ "servers": { "portcullis": { "type": "http", "url": url, "headers": headers } } })
            ),
        },
        Snippet {
            client: "Claude Desktop",
            how: "add this to claude_desktop_config.json; it suits any client that can start a command"
                .to_owned(),
            text: format!("{:#}", json!({ "mcpServers": { "portcullis": bridge } })),
        },
    ];
    certificate.into_iter().chain(clients).collect()
}

/// Only a NUL cannot be quoted, and neither a URL nor a token holds one.
fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    const URL: &str = "https://[2001:db8::1]:8443/mcp";

    fn text(snippets: &[Snippet], client: &str) -> String {
        snippets.iter().find(|snippet| snippet.client == client).unwrap().text.clone()
    }

    #[test]
    fn each_snippet_parses_in_its_clients_format() {
        let trust =
            crate::tls::trust(&portcullis::store::Folder::new(tempfile::tempdir().unwrap().path()), None)
                .unwrap();
        let snippets = setup(URL, "t0ken", Some(&trust));
        let json = |client| serde_json::from_str::<serde_json::Value>(&text(&snippets, client)).unwrap();

        let words = shlex::split(&text(&snippets, "Claude Code")).unwrap();
        assert_eq!(words[8..], [URL, "--header", "Authorization: Bearer t0ken"]);
        let codex: toml::Table = text(&snippets, "Codex").parse().unwrap();
        let header = &codex["mcp_servers"]["portcullis"]["http_headers"]["Authorization"];
        assert_eq!(header.as_str(), Some("Bearer t0ken"));
        assert_eq!(json("Cursor")["mcpServers"]["portcullis"]["url"], URL);
        assert_eq!(json("VS Code")["servers"]["portcullis"]["headers"]["Authorization"], "Bearer t0ken");
        let arguments = &json("Claude Desktop")["mcpServers"]["portcullis"]["args"];
        assert_eq!(*arguments, json!(["bridge", URL, "--pin", trust.pin]));
    }

    #[test]
    fn plain_http_needs_no_certificate() {
        let all: String =
            setup("http://127.0.0.1:8787/mcp", "t0ken", None).iter().map(Snippet::to_string).collect();
        assert!(!all.contains("CERT") && !all.contains("--pin"), "{all}");
    }
}
