//! Builds the web page from `src/ui` into `OUT_DIR`. Nothing is written to the source tree.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io};

const PACKAGES: &str = "node_modules";

fn main() -> ExitCode {
    // The built-in profiles are embedded, and cargo cannot see that a macro read them.
    println!("cargo::rerun-if-changed=profiles");
    match build_page() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("The web page could not be built: {error}");
            ExitCode::FAILURE
        }
    }
}

fn build_page() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    // Node looks for packages in the folders above a source file, so they outlast the copy below them.
    let (source, copy) = (Path::new("src/ui"), out.join("ui"));
    if copy.exists() {
        fs::remove_dir_all(&copy)?;
    }
    fs::create_dir(&copy)?;
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        if entry.file_name() != PACKAGES {
            println!("cargo::rerun-if-changed={}", entry.path().display());
            copy_all(&entry.path(), &copy.join(entry.file_name()))?;
        }
    }
    let (lock, installed) = (fs::read(copy.join("package-lock.json"))?, out.join(PACKAGES).join("stamp"));
    if fs::read(&installed).ok().as_ref() != Some(&lock) {
        for file in ["package.json", "package-lock.json"] {
            fs::copy(copy.join(file), out.join(file))?;
        }
        run(&out, "npm", &["ci", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"])?;
        fs::write(installed, lock)?;
    }
    run(&copy, "node", &["bundle.js", "../page", "../node_modules"])
}

fn copy_all(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_dir() {
        return fs::write(to, fs::read(from)?);
    }
    fs::create_dir(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let entry = entry?;
        copy_all(&entry.path(), &to.join(entry.file_name()))
    })
}

fn run(dir: &Path, program: &str, arguments: &[&str]) -> Result<(), Box<dyn Error>> {
    let advice = "Building needs Node.js 18 or later, with npm: on Debian, `apt install npm`. The built program does not.";
    match Command::new(program).args(arguments).current_dir(dir).stdout(io::stderr()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(_) => Err(format!("`{program} {}` failed, as told above.", arguments.join(" ")).into()),
        Err(error) => Err(format!("`{program}` cannot be run ({error}). {advice}").into()),
    }
}
