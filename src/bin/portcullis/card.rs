//! `card`: what the SD card image runs at boot, and a check of its set-up file.

use std::path::{Path, PathBuf};

use portcullis::config::Config;
use portcullis::provision::{Card, Setup};
use portcullis::text::json;

#[derive(clap::Args)]
pub struct Options {
    /// Where the card's FAT partition is mounted
    #[arg(long, value_name = "FOLDER", default_value = "/boot/firmware")]
    boot: PathBuf,
    /// Where the system's settings are kept
    #[arg(long, value_name = "FOLDER", default_value = "/data/system")]
    system: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Check a set-up file, and print what it sets but for its passwords
    Check { file: PathBuf },
    /// Apply the set-up file on the card, with the daemon stopped. The image does this at each boot
    Apply,
    /// Tell the Pi's firmware the level of each relay's line at power-on
    Relays,
}

pub fn run(config: &Path, Options { boot, system, command }: Options, as_json: bool) -> anyhow::Result<()> {
    let card = Card { boot, system, config: std::path::absolute(config)? };
    match command {
        Command::Check { file } if as_json => println!("{}", json(&Setup::read(&file)?)),
        Command::Check { file } => print!("# The file is valid.\n{}", toml::to_string(&Setup::read(&file)?)?),
        Command::Apply => {
            if card.provision()? {
                println!("The set-up file has been applied.");
            }
        }
        Command::Relays => card.write_relay_levels(&Config::load(config)?)?,
    }
    Ok(())
}
