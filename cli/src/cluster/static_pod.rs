//! kube-apiserver's flags, from the manifest of its static Pod.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::common::{Result, read_text};

pub(crate) const CONFIG: &str = "encryption-provider-config";
const RELOAD: &str = "encryption-provider-config-automatic-reload";

pub(crate) struct StaticPod {
    container: Container,
    volumes: Vec<Volume>,
}

#[derive(Deserialize)]
struct Pod {
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    containers: Vec<Container>,
    #[serde(default)]
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    command: Vec<String>,
    args: Vec<String>,
    volume_mounts: Vec<Mount>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mount {
    name: String,
    mount_path: PathBuf,
    #[serde(default)]
    sub_path: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    name: String,
    host_path: Option<HostPath>,
}

#[derive(Deserialize)]
struct HostPath {
    path: PathBuf,
}

impl StaticPod {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        // The parser's own message may quote the file, which by a slip may be the config.
        let Pod { spec } = yaml_serde::from_str(&read_text(path)?).map_err(|error| {
            let line = error.location().map_or(1, |place| place.line());
            format!("{path:?} is not the manifest of a Pod; see its line {line}")
        })?;
        let container =
            spec.containers.into_iter().find(|container| container.flag("etcd-servers").is_some());
        let container = container
            .ok_or(format!("no container in {path:?} has --etcd-servers, as kube-apiserver would"))?;
        Ok(Self { container, volumes: spec.volumes })
    }

    pub(crate) fn flag(&self, name: &str) -> Option<&str> {
        self.container.flag(name)
    }

    /// Where the file that a flag names is on the host.
    pub(crate) fn file(&self, flag: &str) -> Result<Option<PathBuf>> {
        let Some(path) = self.flag(flag) else { return Ok(None) };
        let on_host = self.mount_of(path).and_then(|(mount, rest)| {
            let volume = self.volumes.iter().find(|volume| volume.name == mount.name)?;
            // `join` would end the path of a file in a slash.
            Some([&volume.host_path.as_ref()?.path, &mount.sub_path, rest].into_iter().flatten().collect())
        });
        Ok(Some(
            on_host.ok_or(format!("the manifest's --{flag} is {path:?}, which is in no hostPath volume"))?,
        ))
    }

    /// Fails if the server keeps a resource that is `at_stake` in a second etcd.
    pub(crate) fn check_one_store(&self, at_stake: impl Fn(&str) -> bool) -> Result<(), String> {
        // Each is GROUP/RESOURCE#SERVERS.
        let overrides = self.flag("etcd-servers-overrides").unwrap_or_default().split(',');
        let names = overrides.filter_map(|text| text.split_once('#')?.0.split_once('/'));
        let mut resources =
            names.map(|(group, name)| format!("{name}.{group}").trim_end_matches('.').to_owned());
        resources.find(|resource| at_stake(resource)).map_or(Ok(()), |resource| {
            Err(format!("the manifest keeps {resource:?} in another etcd; give each etcd as --endpoints, with no --manifest"))
        })
    }

    /// Why the server would not follow a config that is replaced on the host.
    pub(crate) fn why_it_would_not_reload(&self) -> Option<String> {
        let (_, rest) = self.mount_of(self.flag(CONFIG)?)?;
        if rest.as_os_str().is_empty() {
            return Some(
                "the manifest mounts the config alone and not its folder, so a new file would not show"
                    .into(),
            );
        }
        let is_off = matches!(self.flag(RELOAD), Some("false" | "False" | "FALSE" | "f" | "F" | "0"));
        let is_given = self.container.words().any(|word| word.starts_with(&format!("--{RELOAD}")));
        (is_off || !is_given).then(|| format!("the manifest does not have --{RELOAD}=true"))
    }

    /// The innermost mount that has `path`, and the rest of that.
    fn mount_of<'p>(&self, path: &'p str) -> Option<(&Mount, &'p Path)> {
        let mounts = self.container.volume_mounts.iter();
        let found =
            mounts.filter_map(|mount| Some((mount, Path::new(path).strip_prefix(&mount.mount_path).ok()?)));
        found.min_by_key(|(_, rest)| rest.as_os_str().len())
    }
}

impl Container {
    fn words(&self) -> impl Iterator<Item = &str> {
        self.command.iter().chain(&self.args).map(String::as_str)
    }

    /// From the last `--NAME=VALUE` or `--NAME VALUE`, unless that is empty.
    fn flag(&self, name: &str) -> Option<&str> {
        let with_next = self.words().zip(self.words().skip(1).chain([""]));
        let values =
            with_next.filter_map(|(word, next)| match word.strip_prefix("--")?.strip_prefix(name)? {
                "" => Some(next),
                rest => rest.strip_prefix('='),
            });
        values.last().filter(|value| !value.is_empty())
    }
}
