//! Fails if a file of the library imports against the layers, or belongs to none of them.
//!
//!     check-layers SRC_FOLDER

mod imports;
mod layers;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io};

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let root = PathBuf::from(env::args_os().nth(1).ok_or("usage: check-layers SRC_FOLDER")?);
    if !root.join("lib.rs").is_file() {
        return Err(format!("{} has no lib.rs", root.display()).into());
    }
    let files = rust_files(&root)?;
    let mut faults = Vec::new();
    for file in &files {
        let module = module_of(file.strip_prefix(&root)?);
        for (line, fault) in check(&module, &fs::read_to_string(file)?) {
            faults.push(format!("{}:{line}: {fault}", file.display()));
        }
    }
    if faults.is_empty() {
        println!("all {} files keep to the layers", files.len());
        return Ok(ExitCode::SUCCESS);
    }
    eprintln!("{}\nThe layers are listed in .ci/layers/src/layers.rs.", faults.join("\n"));
    Ok(ExitCode::FAILURE)
}

fn rust_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(rust_files(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

/// The path of the module that a file defines, given the file's place under `src`.
fn module_of(file: &Path) -> Vec<String> {
    let mut module: Vec<_> =
        file.with_extension("").iter().map(|name| name.to_string_lossy().into_owned()).collect();
    if file == Path::new("lib.rs") || file.ends_with("mod.rs") {
        module.pop();
    }
    module
}

/// The faults in a module's source, each with its line.
fn check(module: &[String], source: &str) -> Vec<(usize, String)> {
    if let Err(fault) = layers::check_place(module) {
        return vec![(1, fault)];
    }
    let imports = match imports::find(module, source) {
        Ok(imports) => imports,
        Err(error) => return vec![(error.span().start().line, error.to_string())],
    };
    let mut faults = Vec::new();
    for import in imports {
        if let Err(fault) = layers::check_import(module, &import.path) {
            faults.push((import.line, format!("crate::{} {fault}", import.path.join("::"))));
        }
    }
    faults
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(file: &str, source: &str) -> Vec<String> {
        check(&module_of(Path::new(file)), source).into_iter().map(|(_, fault)| fault).collect()
    }

    #[test]
    fn an_import_against_the_layers_fails_however_it_is_written() {
        for (file, source) in [
            ("kms/v1.rs", "use crate::chain::Chain;"),
            ("kms/v1.rs", "use crate::chain;"),
            ("kms/v1.rs", "use crate::{error::Error, chain::{self as c}, op::Op};"),
            ("kms/v1.rs", "use {std::fmt, crate::chain::*};"),
            ("kms/v1.rs", "fn f(_: Vec<crate::chain::Chain>) {}"),
            ("kms/v1.rs", "fn f() { assert!(crate::chain::g::<u8>()); }"),
            ("kms/v1.rs", "macro_rules! m { () => { $crate::chain::g() } }"),
            ("kms/v1.rs", "use self::super::super::chain::Chain;"),
            ("kms/v1.rs", "use super::{super::chain::Chain, Kms};"),
            ("kms/mod.rs", "use super::chain::Chain;"),
            ("error.rs", "#[cfg(test)] mod tests { use super::super::chain::Chain; }"),
            ("config/file/lint.rs", "use crate::config::live::Registry;"),
            ("rotation/store/mod.rs", "use super::scan::Scan;"),
            ("rotation/scan/walk.rs", "use super::super::plan::Plan;"),
            ("net/transport.rs", "use super::etcd::Options;"),
        ] {
            let faults = faults(file, source);
            assert!(matches!(&faults[..], [fault] if fault.contains("later layer")), "{source}: {faults:?}");
        }
    }

    #[test]
    fn a_path_through_a_re_export_fails() {
        for (file, source) in [
            ("chain/mod.rs", "use crate::Error;"),
            ("chain/mod.rs", "use crate::*;"),
            ("chain/mod.rs", "use crate as root;"),
            ("chain/mod.rs", "use crate::{self as root};"),
            ("error.rs", "use super::*;"),
            ("testing/kms.rs", "use crate::grpc::connect;"),
            ("config/file/lint.rs", "use crate::config::Registry;"),
            ("config/file/lint.rs", "use crate::config;"),
            ("rotation/scan/mod.rs", "use super::Plan;"),
        ] {
            let faults = faults(file, source);
            assert!(matches!(&faults[..], [fault] if fault.contains("re-exports")), "{source}: {faults:?}");
        }
    }

    #[test]
    fn a_file_outside_the_layers_fails() {
        for file in ["helpers.rs", "helpers/mod.rs", "config/helpers.rs", "net/helpers/dial.rs"] {
            let faults = faults(file, "");
            assert!(matches!(&faults[..], [fault] if fault.contains("no layer")), "{file}: {faults:?}");
        }
    }

    #[test]
    fn imports_along_the_layers_and_mere_mentions_pass() {
        for (file, source) in [
            ("lib.rs", "pub use crate::net::etcd;"),
            ("op.rs", "use crate::error::{self, Error};"),
            ("error.rs", "/// See [`Chain`](crate::Chain).\nconst A: &str = \"crate::chain\"; // super::kms"),
            ("error.rs", "pub(crate) fn f() {} pub(super) fn g() {} extern crate alloc;"),
            ("error.rs", "mod tests { use super::*; }"),
            ("error.rs", "impl A { fn f(&self) -> u8 { self.0 } }"),
            ("config/mod.rs", "pub use self::live::Registry;"),
            ("config/live/mod.rs", "use super::file::Config; pub(in crate::config) fn f() {}"),
            ("rotation/plan/run.rs", "use crate::config::Registry; use crate::rotation::scan::Scan;"),
        ] {
            assert_eq!(faults(file, source), [""; 0], "{source}");
        }
    }
}
