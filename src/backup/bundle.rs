//! The files of a folder or an archive: one database, and whatever lies beside it.

use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::input::{Input, read_failed, side_files};
use super::sniff::{self, Kind};
use crate::error::{Error, Result};
use crate::support::escape::quoted;

const MAX_MEMBERS: usize = 1000;

#[derive(Default)]
pub(super) struct Bundle {
    members: usize,
    database: Option<(Vec<u8>, Kind, Source)>,
    /// Those that are named as SQLite's log or journal is, and are not empty.
    pub(super) side_files: Vec<(Vec<u8>, Source)>,
    pub(super) others: Others,
}

/// What is neither the database nor its log.
#[derive(Default)]
pub(super) struct Others {
    paths: Vec<PathBuf>,
    /// Those that came out of an archive, end to end, and where each lies.
    pub(super) unpacked: Option<(Input, Vec<Range<u64>>)>,
    /// The names of those that cannot be searched: links, devices and archives.
    pub(super) unread: Vec<String>,
}

pub(super) enum Source {
    Path(PathBuf),
    Unpacked(Input),
}

impl Source {
    pub(super) fn into_input(self) -> Result<Input> {
        match self {
            Self::Path(path) => Input::open(&path),
            Self::Unpacked(input) => Ok(input),
        }
    }
}

/// What a member is to the bundle.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Database(Kind),
    SideFile,
    Archive,
    Other,
}

impl Role {
    pub(super) fn of(name: &[u8], head: &[u8]) -> Self {
        match sniff::kind(head) {
            _ if sniff::is_apple_double(head) => Self::Other,
            _ if !head.is_empty() && side_files().any(|suffix| name.ends_with(suffix.as_bytes())) => {
                Self::SideFile
            }
            Ok(kind) if kind.is_database() => Self::Database(kind),
            Ok(_) => Self::Archive,
            Err(_) if sniff::other_form(head).is_some() => Self::Archive,
            Err(_) => Self::Other,
        }
    }
}

impl Bundle {
    /// Links are not followed.
    pub(super) fn of_folder(root: &Path) -> Result<Self> {
        let (mut bundle, mut folders) = (Self::default(), vec![root.to_owned()]);
        while let Some(folder) = folders.pop() {
            let entries = fs::read_dir(folder).map_err(read_failed)?.take(MAX_MEMBERS + 1);
            let mut entries = entries.collect::<Result<Vec<_>, _>>().map_err(read_failed)?;
            entries.sort_by_key(fs::DirEntry::file_name);
            for entry in entries {
                bundle.count()?;
                let (path, kind) = (entry.path(), entry.file_type().map_err(read_failed)?);
                let name = path.strip_prefix(root).unwrap_or(&path).as_os_str().as_bytes().to_vec();
                if kind.is_dir() {
                    folders.push(path);
                } else if kind.is_file() {
                    let head =
                        Input::open(&path).and_then(|input| sniff::head(input.file).map_err(read_failed));
                    match Role::of(&name, &head.map_err(|error| error.context(quoted(&name)))?) {
                        Role::Database(kind) => bundle.add_database(&name, kind, Source::Path(path))?,
                        Role::SideFile => bundle.side_files.push((name, Source::Path(path))),
                        Role::Archive => bundle.add_unread(&name)?,
                        Role::Other => bundle.others.paths.push(path),
                    }
                } else {
                    bundle.add_unread(&name)?;
                }
            }
        }
        Ok(bundle)
    }

    pub(super) fn count(&mut self) -> Result<()> {
        self.members += 1;
        if self.members > MAX_MEMBERS {
            return Err(Error::invalid_input(format_args!(
                "it has more than {MAX_MEMBERS} entries; give the database alone"
            )));
        }
        Ok(())
    }

    pub(super) fn add_database(&mut self, name: &[u8], kind: Kind, source: Source) -> Result<()> {
        let Some((first, ..)) = self.database.replace((name.into(), kind, source)) else { return Ok(()) };
        let (first, second) = (quoted(&first), quoted(name));
        Err(Error::invalid_input(format_args!(
            "it holds more than one database, such as {first} and {second}; give the one that you mean"
        )))
    }

    pub(super) fn add_unread(&mut self, name: &[u8]) -> Result<()> {
        if side_files().any(|suffix| name.ends_with(suffix.as_bytes())) {
            return Err(may_hold_writes(name));
        }
        self.others.unread.push(quoted(name).to_string());
        Ok(())
    }

    /// Takes the database out, with SQLite's log if there is one.
    pub(super) fn take_database(&mut self) -> Result<(Kind, Source, Option<Source>)> {
        let Some((name, kind, database)) = self.database.take() else {
            let packed =
                self.others.unread.first().map(|name| format!("; if {name} is one, unpack it first"));
            return Err(Error::invalid_input(format_args!(
                "it holds no database of etcd or kine{}",
                packed.unwrap_or_default()
            )));
        };
        let is_log = |(side, _): &mut (Vec<u8>, Source)| {
            kind == Kind::Sqlite && *side == [&name[..], b"-wal"].concat()
        };
        let log = self.side_files.pop_if(is_log).map(|(_, log)| log);
        match self.side_files.first() {
            Some((name, _)) => Err(may_hold_writes(name)),
            None => Ok((kind, database, log)),
        }
    }
}

fn may_hold_writes(name: &[u8]) -> Error {
    Error::invalid_input(format_args!(
        "it holds {}, which may have the latest writes and cannot be used where it is; give the database itself, unpacked",
        quoted(name)
    ))
}

impl Others {
    /// How many can be searched.
    pub(super) fn len(&self) -> usize {
        self.paths.len() + self.unpacked.as_ref().map_or(0, |(_, parts)| parts.len())
    }

    /// Shows `visit` the bytes of each of those.
    pub(super) fn for_each(&self, mut visit: impl FnMut(&Input, Range<u64>) -> Result<()>) -> Result<()> {
        for path in &self.paths {
            let input = Input::open(path)?;
            visit(&input, 0..input.len)?;
            input.check_unchanged()?;
        }
        let Some((input, parts)) = &self.unpacked else { return Ok(()) };
        parts.iter().try_for_each(|part| visit(input, part.clone()))
    }
}
