//! The resources that kube-apiserver stores, up to 1.37.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use foldhash::fast::FixedState;

use super::name::{RawResource, Resource};

/// Each resource's name in a config, and its directory under the etcd root.
pub(crate) const BUILT_IN: &[(&str, &str)] = &[
    ("apiservices.apiregistration.k8s.io", "apiregistration.k8s.io/apiservices"),
    ("certificatesigningrequests.certificates.k8s.io", "certificatesigningrequests"),
    ("clusterrolebindings.rbac.authorization.k8s.io", "clusterrolebindings"),
    ("clusterroles.rbac.authorization.k8s.io", "clusterroles"),
    ("clustertrustbundles.certificates.k8s.io", "clustertrustbundles"),
    ("compositepodgroups.scheduling.k8s.io", "compositepodgroups"),
    ("configmaps", "configmaps"),
    ("controllerrevisions.apps", "controllerrevisions"),
    ("cronjobs.batch", "cronjobs"),
    ("csidrivers.storage.k8s.io", "csidrivers"),
    ("csinodes.storage.k8s.io", "csinodes"),
    ("csistoragecapacities.storage.k8s.io", "csistoragecapacities"),
    ("customresourcedefinitions.apiextensions.k8s.io", "apiextensions.k8s.io/customresourcedefinitions"),
    ("daemonsets.apps", "daemonsets"),
    ("deployments.apps", "deployments"),
    ("deviceclasses.resource.k8s.io", "deviceclasses"),
    ("devicetaintrules.resource.k8s.io", "devicetaintrules"),
    ("endpoints", "services/endpoints"),
    ("endpointslices.discovery.k8s.io", "endpointslices"),
    ("events", "events"),
    ("evictionrequests.lifecycle.k8s.io", "evictionrequests"),
    ("evictions.lifecycle.k8s.io", "evictions"),
    ("flowschemas.flowcontrol.apiserver.k8s.io", "flowschemas"),
    ("horizontalpodautoscalers.autoscaling", "horizontalpodautoscalers"),
    ("ingressclasses.networking.k8s.io", "ingressclasses"),
    ("ingresses.networking.k8s.io", "ingress"),
    ("ipaddresses.networking.k8s.io", "ipaddresses"),
    ("jobs.batch", "jobs"),
    ("leasecandidates.coordination.k8s.io", "leasecandidates"),
    ("leases.coordination.k8s.io", "leases"),
    ("limitranges", "limitranges"),
    ("mutatingadmissionpolicies.admissionregistration.k8s.io", "mutatingadmissionpolicies"),
    ("mutatingadmissionpolicybindings.admissionregistration.k8s.io", "mutatingadmissionpolicybindings"),
    ("mutatingwebhookconfigurations.admissionregistration.k8s.io", "mutatingwebhookconfigurations"),
    ("namespaces", "namespaces"),
    ("networkpolicies.networking.k8s.io", "networkpolicies"),
    ("nodes", "minions"),
    ("persistentvolumeclaims", "persistentvolumeclaims"),
    ("persistentvolumes", "persistentvolumes"),
    ("podcertificaterequests.certificates.k8s.io", "podcertificaterequests"),
    ("poddisruptionbudgets.policy", "poddisruptionbudgets"),
    ("podgroups.scheduling.k8s.io", "podgroups"),
    ("pods", "pods"),
    ("podtemplates", "podtemplates"),
    ("priorityclasses.scheduling.k8s.io", "priorityclasses"),
    ("prioritylevelconfigurations.flowcontrol.apiserver.k8s.io", "prioritylevelconfigurations"),
    ("replicasets.apps", "replicasets"),
    ("replicationcontrollers", "controllers"),
    ("resourceclaims.resource.k8s.io", "resourceclaims"),
    ("resourceclaimtemplates.resource.k8s.io", "resourceclaimtemplates"),
    ("resourcepoolstatusrequests.resource.k8s.io", "resourcepoolstatusrequests"),
    ("resourcequotas", "resourcequotas"),
    ("resourceslices.resource.k8s.io", "resourceslices"),
    ("rolebindings.rbac.authorization.k8s.io", "rolebindings"),
    ("roles.rbac.authorization.k8s.io", "roles"),
    ("runtimeclasses.node.k8s.io", "runtimeclasses"),
    ("secrets", "secrets"),
    ("serviceaccounts", "serviceaccounts"),
    ("servicecidrs.networking.k8s.io", "servicecidrs"),
    ("services", "services/specs"),
    ("statefulsets.apps", "statefulsets"),
    ("storageclasses.storage.k8s.io", "storageclasses"),
    ("storageversionmigrations.storagemigration.k8s.io", "storageversionmigrations"),
    ("storageversions.internal.apiserver.k8s.io", "storageversions"),
    ("validatingadmissionpolicies.admissionregistration.k8s.io", "validatingadmissionpolicies"),
    ("validatingadmissionpolicybindings.admissionregistration.k8s.io", "validatingadmissionpolicybindings"),
    ("validatingwebhookconfigurations.admissionregistration.k8s.io", "validatingwebhookconfigurations"),
    ("volumeattachments.storage.k8s.io", "volumeattachments"),
    ("volumeattributesclasses.storage.k8s.io", "volumeattributesclasses"),
    ("workloads.scheduling.k8s.io", "workloads"),
];

/// Whether Kubernetes itself has a resource in `group`.
#[inline]
pub(crate) fn is_built_in_group(group: impl AsRef<[u8]>) -> bool {
    static GROUPS: LazyLock<HashSet<&[u8], FixedState>> =
        LazyLock::new(|| BUILT_IN.iter().map(|(name, _)| Resource::parse(name).group.as_bytes()).collect());
    group.as_ref().is_empty() || GROUPS.contains(group.as_ref())
}

#[inline]
pub(crate) fn is_built_in(resource: Resource<'_>) -> bool {
    built_in_name(resource.into()).is_some()
}

/// The name that a config has for `resource`. Only one that is not built in is allocated.
#[inline]
pub(crate) fn full_name(resource: RawResource<'_>) -> Cow<'static, str> {
    built_in_name(resource).map_or_else(|| resource.joined().into(), Cow::Borrowed)
}

#[inline]
fn built_in_name(resource: RawResource<'_>) -> Option<&'static str> {
    static NAMES: LazyLock<HashMap<RawResource<'_>, &str, FixedState>> =
        LazyLock::new(|| BUILT_IN.iter().map(|&(name, _)| (Resource::parse(name).into(), name)).collect());
    NAMES.get(&resource).copied()
}

/// The built-in resource that is stored in `directory`.
#[inline]
pub(super) fn stored_in(directory: &[u8]) -> Option<RawResource<'static>> {
    static DIRECTORIES: LazyLock<HashMap<&[u8], RawResource<'_>, FixedState>> = LazyLock::new(|| {
        BUILT_IN
            .iter()
            .map(|&(name, directory)| (directory.as_bytes(), Resource::parse(name).into()))
            .collect()
    });
    DIRECTORIES.get(directory).copied()
}
