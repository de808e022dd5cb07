// The nodes of managed Kubernetes services. Their kubelet and kube-proxy are in the kubeadm profile.
import { PROXY_METRICS, proxyMetricsIn } from "./kubeadm.ts";
import { hostPrograms, type Profile, shippedWide, systemPods, TCP_AND_UDP, units } from "./profile.ts";
import { DISTRIBUTIONS } from "./signs.ts";

const AWS_NODE = systemPods("aws-node");
const POD_IDENTITY = systemPods("eks-pod-identity-agent");
const AKS_OWNS_IT = { summary: "AKS owns kube-proxy's settings. Limit the port with a network security group." };

export const eks: Profile = {
  entries: [
    // The aws-node DaemonSet of aws/amazon-vpc-cni-k8s, as clusters run it.
    { ports: [61678], owners: AWS_NODE, reason: "The VPC CNI's metrics" },
    { ports: [8162, 8163], owners: AWS_NODE, reason: "The network policy agent's metrics and health check" },
    // aws/amazon-vpc-cni-k8s: pkg/ipamd/introspect.go, charts/aws-vpc-cni/values.yaml
    { ports: [50051, 61679], owners: AWS_NODE, bind: "loopback", reason: "The VPC CNI's API and introspection" },
    // aws/eks-pod-identity-agent: cmd/server.go
    {
      ports: [80],
      owners: POD_IDENTITY,
      addresses: ["169.254.170.23/32", "fd00:ec2::23/128"],
      reason: "Pod Identity's credentials, on its own link-local address",
    },
    { ports: [2705], owners: POD_IDENTITY, reason: "Pod Identity's metrics" },
    { ports: [2703], owners: POD_IDENTITY, bind: "loopback", reason: "Pod Identity's health check" },
    // aws/eks-node-monitoring-agent: its chart
    {
      ports: [8002, 8003],
      owners: systemPods("eks-node-monitoring-agent"),
      reason: "The node monitoring agent's health check and metrics",
    },
    // Not checked against upstream.
    shippedWide(proxyMetricsIn("the ConfigMap kube-system/kube-proxy-config"), "EKS", DISTRIBUTIONS.eks),
  ],
};

/** The ports are from cloud.google.com/kubernetes-engine/docs/concepts/reserved-hostports, which names no workloads. */
export const gke: Profile = {
  entries: [
    { ports: [4244, 6942, 9965, 9990], owners: systemPods("anetd"), reason: "Dataplane V2's Hubble and metrics" },
    { ports: [9890], owners: systemPods("anetd"), bind: "loopback", reason: "Dataplane V2's debugging port" },
    { ports: [[2020, 2022]], owners: systemPods("fluentbit-gke*"), reason: "The logging agent's metrics" },
    { ports: [[987, 989]], owners: systemPods("gke-metadata-server"), reason: "Workload Identity's server for pods" },
    { ports: [[8200, 8227]], owners: systemPods("gke-metrics-agent*"), reason: "The metrics agent" },
    {
      ports: [20256],
      owners: [...hostPrograms("node-problem-detector"), ...units("node-problem-detector")],
      bind: "loopback",
      reason: "node-problem-detector's health check",
    },
  ],
};

export const aks: Profile = {
  entries: [
    // Azure/AgentBaker: parts/linux/cloud-init/artifacts/node-exporter/node-exporter-startup.sh
    {
      ports: [19100],
      owners: [...hostPrograms("node-exporter"), ...units("node-exporter")],
      bind: "address",
      reason: "AKS's node_exporter",
    },
    // Azure/AgentBaker: parts/linux/cloud-init/artifacts/localdns.sh
    {
      ports: [53],
      protocols: TCP_AND_UDP,
      owners: units("localdns"),
      addresses: ["169.254.10.10/31"],
      reason: "LocalDNS, on its own link-local addresses",
    },
    { ports: [9353], owners: units("localdns"), reason: "LocalDNS's metrics" },
    // kubernetes-sigs/azuredisk-csi-driver: deploy/csi-azuredisk-node.yaml
    { ports: [29603, 29605], owners: systemPods("csi-azuredisk-node"), reason: "The disk driver's health and metrics" },
    // kubernetes-sigs/azurefile-csi-driver: deploy/csi-azurefile-node.yaml
    { ports: [29613, 29615], owners: systemPods("csi-azurefile-node"), reason: "The file driver's health and metrics" },
    // Azure/azure-container-networking: cns/azure-cns.yaml
    { ports: [10090], owners: systemPods("azure-cns"), bind: "loopback", reason: "Azure CNS's API" },
    // Azure/azure-container-networking, pull request 2415
    { ports: [10092], owners: systemPods("azure-cns"), reason: "Azure CNS's metrics" },
    // Azure/AgentBaker, pull request 1153, for Windows nodes. Not checked against upstream for Linux.
    shippedWide({ ...PROXY_METRICS, remedy: AKS_OWNS_IT }, "AKS", DISTRIBUTIONS.aks),
  ],
};
