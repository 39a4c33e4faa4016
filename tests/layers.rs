//! Keeps each crate in layers: its top-level modules import each other in one direction only, and
//! few enough files lie directly in `src/` that a listing shows the design.

#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use testkit::files_with_extension;

const MAX_FILES: usize = 16;
/// Stands for `lib.rs` or `main.rs`, which is a module like any other if it defines anything.
const ROOT: &str = "the root";

/// For each top-level module, those that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn source_directories() -> Vec<PathBuf> {
    let crates = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).unwrap();
    crates.map(|entry| entry.unwrap().path().join("src")).collect()
}

/// The words and punctuation of some code, without its comments. `::` is one token.
fn tokens(code: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    for line in code.lines().filter(|line| !line.trim_start().starts_with("//")) {
        let mut rest = line.trim_start();
        while let Some(first) = rest.chars().next() {
            let length = match first {
                _ if rest.starts_with("::") => 2,
                _ if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
                _ => first.len_utf8(),
            };
            tokens.push(&rest[..length]);
            rest = rest[length..].trim_start();
        }
    }
    tokens
}

/// The first name of a path, or of each path in a `{…}` group.
fn first_names<'a>(path: &[&'a str]) -> Vec<&'a str> {
    let (mut names, mut depth) = (Vec::new(), 0);
    for pair in path.windows(2) {
        depth += i32::from(pair[0] == "{") - i32::from(pair[0] == "}");
        match pair {
            _ if depth == 0 => break,
            ["{" | ",", name] if depth == 1 && *name != "}" => names.push(*name),
            _ => {}
        }
    }
    if path.first() == Some(&"{") { names } else { path.iter().take(1).copied().collect() }
}

/// What a file `depth` modules below the root takes from the root, by `crate::` or by `super::`.
fn names_from_root(code: &str, depth: usize) -> Vec<&str> {
    let (main, tests) = code.split_once("\nmod tests {").unwrap_or((code, ""));
    let mut names = Vec::new();
    for (tokens, depth) in [(tokens(main), depth), (tokens(tests), depth + 1)] {
        for prefix in [vec!["crate", "::"], ["super", "::"].repeat(depth)] {
            let paths = (0..tokens.len()).filter_map(|at| tokens[at..].strip_prefix(&prefix[..]));
            names.extend(paths.filter(|_| !prefix.is_empty()).flat_map(first_names));
        }
    }
    names
}

/// `files` has each file's path below `src/`, and its code.
fn imports(files: &BTreeMap<String, String>) -> Imports {
    let module_of = |path: &str| match path.split(['/', '.']).next().unwrap() {
        "lib" | "main" => ROOT.to_owned(),
        module => module.to_owned(),
    };
    let modules: BTreeSet<String> = files.keys().map(|path| module_of(path)).collect();
    let root = files.get("lib.rs").or(files.get("main.rs")).map_or(Vec::new(), |code| tokens(code));
    // A name that the root only passes on belongs to the module that it comes from.
    let (reexports, own_code): (Vec<_>, Vec<_>) = root
        .split(|token| *token == ";")
        .partition(|statement| statement.starts_with(&["pub", "use"]));
    let home = |name: &str| {
        let reexport = reexports.iter().find(|statement| statement.contains(&name));
        let source = reexport.and_then(|it| it.iter().find(|word| modules.contains(**word)));
        match source {
            _ if modules.contains(name) => name.to_owned(),
            Some(module) => (*module).to_owned(),
            None => ROOT.to_owned(),
        }
    };

    let mut imports = Imports::new();
    let in_root = own_code.iter().flat_map(|statement| statement.windows(2));
    let in_root = in_root.filter(|pair| pair[1] == "::" && modules.contains(pair[0]));
    imports.insert(ROOT.to_owned(), in_root.map(|pair| pair[0].to_owned()).collect());
    for (path, code) in files.iter().filter(|(path, _)| module_of(path) != ROOT) {
        let depth = path.trim_end_matches("/mod.rs").split('/').count();
        let named = names_from_root(code, depth).into_iter().map(home);
        let module = module_of(path);
        imports.entry(module.clone()).or_default().extend(named.filter(|it| *it != module));
    }
    imports
}

/// What is left once the modules that are above or below all others have been taken away.
fn circles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        imports.values_mut().for_each(|used| used.retain(|module| before.contains_key(module)));
        imports.retain(|module, used| {
            !used.is_empty() && before.values().any(|others| others.contains(module))
        });
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn no_top_level_modules_import_each_other_in_a_circle() {
    let mut found = BTreeMap::new();
    for directory in source_directories() {
        let files = files_with_extension(&directory, "rs").into_iter().map(|file| {
            let path = file.strip_prefix(&directory).unwrap().to_str().unwrap().to_owned();
            (path, fs::read_to_string(file).unwrap())
        });
        found.insert(directory.clone(), circles(imports(&files.collect())));
    }
    found.retain(|_, circles| !circles.is_empty());
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn few_files_lie_directly_in_a_source_directory() {
    for directory in source_directories() {
        let entries = fs::read_dir(&directory).unwrap();
        let files = entries.filter(|entry| entry.as_ref().unwrap().path().is_file()).count();
        assert!(files <= MAX_FILES, "{} has {files} files", directory.display());
    }
}

#[test]
fn a_circle_is_found_however_it_is_spelled() {
    let has_circle = |root: &str, low: &str| {
        let files = [("lib.rs", root), ("high.rs", "use crate::low::B;"), ("low/inner.rs", low)];
        !circles(imports(&files.map(|(path, code)| (path.into(), code.into())).into())).is_empty()
    };
    assert!(!has_circle("pub use high::A;", "use super::C; // not crate\n// crate::high"));
    assert!(has_circle("", "use crate::{low::{C, D}, high::A};"));
    assert!(has_circle("", "fn f() { super::super::high::g() }"));
    assert!(has_circle("pub use high::{A, E};", "use crate::E;"));
    assert!(has_circle("struct Root(high::A);", "use crate::Root;"));
}
