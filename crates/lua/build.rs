//! Compiles the Lua 5.1 of the `lua-src` crate, with one line changed.
//!
//! Stock Lua hashes at most 32 of a string's bytes. Jobs that differ only in their id then all
//! collide in its table of strings, and a script that reads many of them takes quadratic time.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const STOCK_SEED: &str = "unsigned int h = cast(unsigned int, l);";
const OWN_SEED: &str = "unsigned int h = hash_seed(str, l);";

/// A package whose only dependency is the version of `lua-src` that the workspace names.
const PROBE_MANIFEST: &str = r#"
package = { name = "probe", edition = "2024" }
lib = { path = "none.rs" }
dependencies = { lua-src = "=550.0.0" }
workspace = {}
"#;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src/hash_seed.h");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let sources = find_lua_src(&out)?.join("lua-5.1.5");

    let strings = fs::read_to_string(sources.join("lstring.c"))?;
    if strings.matches(STOCK_SEED).count() != 1 {
        return Err("lstring.c does not have the line that is to be changed".into());
    }
    let changed = format!("#include \"hash_seed.h\"\n{}", strings.replace(STOCK_SEED, OWN_SEED));
    fs::write(out.join("lstring.c"), changed)?;

    let mut files = vec![out.join("lstring.c")];
    for entry in fs::read_dir(&sources)? {
        let path = entry?.path();
        if path.extension().is_some_and(|it| it == "c") && !path.ends_with("lstring.c") {
            files.push(path);
        }
    }
    files.sort();
    let mut build = cc::Build::new();
    build.files(files).include(sources).include("src").define("LUA_USE_POSIX", None);
    Ok(build.opt_level(2).warnings(false).try_compile("lua5.1")?)
}

/// `lua-src` does not say where its files are. Cargo does, and has already fetched them.
fn find_lua_src(out: &Path) -> Result<PathBuf, Box<dyn Error>> {
    let manifest = out.join("Cargo.toml");
    fs::write(&manifest, PROBE_MANIFEST)?;
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["metadata", "--offline", "--format-version=1", "--manifest-path"]).arg(manifest);
    let output = cargo.output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let path = packages.find(|it| it["name"] == "lua-src").map(|it| &it["manifest_path"]);
    let directory = path.and_then(|path| Path::new(path.as_str()?).parent());
    Ok(directory.ok_or("cargo does not know lua-src")?.to_owned())
}
