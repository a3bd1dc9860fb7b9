//! From the `kind` that an object names to its resource, for the resources that kube-apiserver stores.

use super::name::Resource;

/// Each resource's name in a config, and its kind.
const KINDS: &[(&str, &str)] = &[
    ("apiservices.apiregistration.k8s.io", "APIService"),
    ("certificatesigningrequests.certificates.k8s.io", "CertificateSigningRequest"),
    ("clusterrolebindings.rbac.authorization.k8s.io", "ClusterRoleBinding"),
    ("clusterroles.rbac.authorization.k8s.io", "ClusterRole"),
    ("clustertrustbundles.certificates.k8s.io", "ClusterTrustBundle"),
    ("compositepodgroups.scheduling.k8s.io", "CompositePodGroup"),
    ("configmaps", "ConfigMap"),
    ("controllerrevisions.apps", "ControllerRevision"),
    ("cronjobs.batch", "CronJob"),
    ("csidrivers.storage.k8s.io", "CSIDriver"),
    ("csinodes.storage.k8s.io", "CSINode"),
    ("csistoragecapacities.storage.k8s.io", "CSIStorageCapacity"),
    ("customresourcedefinitions.apiextensions.k8s.io", "CustomResourceDefinition"),
    ("daemonsets.apps", "DaemonSet"),
    ("deployments.apps", "Deployment"),
    ("deviceclasses.resource.k8s.io", "DeviceClass"),
    ("devicetaintrules.resource.k8s.io", "DeviceTaintRule"),
    ("endpoints", "Endpoints"),
    ("endpointslices.discovery.k8s.io", "EndpointSlice"),
    ("events", "Event"),
    ("evictionrequests.lifecycle.k8s.io", "EvictionRequest"),
    ("evictions.lifecycle.k8s.io", "Eviction"),
    ("flowschemas.flowcontrol.apiserver.k8s.io", "FlowSchema"),
    ("horizontalpodautoscalers.autoscaling", "HorizontalPodAutoscaler"),
    ("ingressclasses.networking.k8s.io", "IngressClass"),
    ("ingresses.networking.k8s.io", "Ingress"),
    ("ipaddresses.networking.k8s.io", "IPAddress"),
    ("jobs.batch", "Job"),
    ("leasecandidates.coordination.k8s.io", "LeaseCandidate"),
    ("leases.coordination.k8s.io", "Lease"),
    ("limitranges", "LimitRange"),
    ("mutatingadmissionpolicies.admissionregistration.k8s.io", "MutatingAdmissionPolicy"),
    ("mutatingadmissionpolicybindings.admissionregistration.k8s.io", "MutatingAdmissionPolicyBinding"),
    ("mutatingwebhookconfigurations.admissionregistration.k8s.io", "MutatingWebhookConfiguration"),
    ("namespaces", "Namespace"),
    ("networkpolicies.networking.k8s.io", "NetworkPolicy"),
    ("nodes", "Node"),
    ("persistentvolumeclaims", "PersistentVolumeClaim"),
    ("persistentvolumes", "PersistentVolume"),
    ("podcertificaterequests.certificates.k8s.io", "PodCertificateRequest"),
    ("poddisruptionbudgets.policy", "PodDisruptionBudget"),
    ("podgroups.scheduling.k8s.io", "PodGroup"),
    ("pods", "Pod"),
    ("podtemplates", "PodTemplate"),
    ("priorityclasses.scheduling.k8s.io", "PriorityClass"),
    ("prioritylevelconfigurations.flowcontrol.apiserver.k8s.io", "PriorityLevelConfiguration"),
    ("replicasets.apps", "ReplicaSet"),
    ("replicationcontrollers", "ReplicationController"),
    ("resourceclaims.resource.k8s.io", "ResourceClaim"),
    ("resourceclaimtemplates.resource.k8s.io", "ResourceClaimTemplate"),
    ("resourcepoolstatusrequests.resource.k8s.io", "ResourcePoolStatusRequest"),
    ("resourcequotas", "ResourceQuota"),
    ("resourceslices.resource.k8s.io", "ResourceSlice"),
    ("rolebindings.rbac.authorization.k8s.io", "RoleBinding"),
    ("roles.rbac.authorization.k8s.io", "Role"),
    ("runtimeclasses.node.k8s.io", "RuntimeClass"),
    ("secrets", "Secret"),
    ("serviceaccounts", "ServiceAccount"),
    ("servicecidrs.networking.k8s.io", "ServiceCIDR"),
    ("services", "Service"),
    ("statefulsets.apps", "StatefulSet"),
    ("storageclasses.storage.k8s.io", "StorageClass"),
    ("storageversionmigrations.storagemigration.k8s.io", "StorageVersionMigration"),
    ("storageversions.internal.apiserver.k8s.io", "StorageVersion"),
    ("validatingadmissionpolicies.admissionregistration.k8s.io", "ValidatingAdmissionPolicy"),
    ("validatingadmissionpolicybindings.admissionregistration.k8s.io", "ValidatingAdmissionPolicyBinding"),
    ("validatingwebhookconfigurations.admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
    ("volumeattachments.storage.k8s.io", "VolumeAttachment"),
    ("volumeattributesclasses.storage.k8s.io", "VolumeAttributesClass"),
    ("workloads.scheduling.k8s.io", "Workload"),
];

/// The built-in resource whose objects have `kind` in `group`.
pub(crate) fn of_kind(group: &str, kind: &str) -> Option<&'static str> {
    // Its events are stored with the core group's.
    let group = if group == "events.k8s.io" { "" } else { group };
    KINDS
        .iter()
        .find(|(name, known)| *known == kind && Resource::parse(name).group == group)
        .map(|(name, _)| *name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::builtin::BUILT_IN;

    #[test]
    fn each_built_in_resource_has_its_kind() {
        assert_eq!(KINDS.len(), BUILT_IN.len());
        for ((name, kind), (built_in, _)) in KINDS.iter().zip(BUILT_IN) {
            let (plural, stem) = (Resource::parse(name).name, kind.trim_end_matches('y').to_lowercase());
            assert!(
                name == built_in && matches!(plural.strip_prefix(&stem), Some("" | "s" | "es" | "ies")),
                "{name}"
            );
        }
    }
}
